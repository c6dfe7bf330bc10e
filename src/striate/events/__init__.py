"""Events with probabilities: the posterior of a code, and occurrences in a recording."""
