"""Users' recordings: files, MNE objects and arrays, read a stretch at a time."""
