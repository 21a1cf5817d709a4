"""Compilation, random streams and small numerical kernels."""
