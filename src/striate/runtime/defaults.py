"""Defaults that the library and the command line share. Importing this loads nothing else."""

SUMMARY_NAME = "summary.csv"
SCALES_NAME = "scales.json"

TOL = 0.002
MAX_ITER = 20_000
LEARNING_STEPS = 140
LEARNING_BATCH = 4
WAVEFORM_STEPS = 100  # where 1-D atoms start from pieces of the data
WAVEFORM_RESTARTS = 3
COMPARISON_TOL = 0.02
SWEEP_IMAGES = 12
TRAINING_STEPS = 4000
TRAINING_BATCH = 8
