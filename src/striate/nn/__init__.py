"""Sparse coding as a differentiable torch layer. It needs the [torch] extra."""

# ruff: noqa: E402
from striate.errors import require_extra

require_extra("torch", "torch", "striate.nn")

from striate.nn.functional import Solution, sparse_code, synthesise
from striate.nn.layer import SparseCoder

__all__ = ["Solution", "SparseCoder", "sparse_code", "synthesise"]
