"""The convolutional lasso: its problem, its certificate and its solvers."""
