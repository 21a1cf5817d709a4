"""The live driver."""
__all__=[]
