"""Sparse codes as input to torch networks. It needs the [torch] extra."""

from striate.errors import require_extra

require_extra("torch", "torch", "striate.classification")

from striate.classification.dataset import CodeDataset  # noqa: E402

__all__ = ["CodeDataset"]
