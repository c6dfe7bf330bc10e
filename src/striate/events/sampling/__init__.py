"""The spike-and-slab posterior of a convolutional code, by Markov chain Monte Carlo."""
