"""Constants that the catalogue shares with the measuring code. This module loads neither torch nor NumPy."""

MIN_ORIENTED_SIZE_PX = 5  # a filter with a shorter side has no measurable orientation
