"""Pooled sparse codes as features for scikit-learn. It needs the [sklearn] extra."""

from striate.errors import require_extra

require_extra("sklearn", "sklearn", "SparseFeatures")
