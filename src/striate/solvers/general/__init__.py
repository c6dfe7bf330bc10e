"""The working set for any problem, and the steps that it shares with the safeguard."""
