"""The sampler's compiled loops. Positions always have three axes, as in `operators`."""
