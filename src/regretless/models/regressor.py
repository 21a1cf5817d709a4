class Regressor: pass
def is_regressor(x): return False
