"""Plain records of an experiment, and the figures and HTML report that are drawn from them alone."""
