from regretless.models.independent import Independent
def default_models(task): return Independent()
__all__=["Independent"]
