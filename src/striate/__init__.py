"""Sparse coding that is fast, certifies its answers and says how sure it is."""

__version__ = "0.1.0"
