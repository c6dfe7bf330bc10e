"""Coding a 1-D signal of any length, a window at a time, with one certificate for the whole."""
