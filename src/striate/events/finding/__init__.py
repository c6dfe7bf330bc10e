"""From a recording to its waveforms and their occurrences."""
