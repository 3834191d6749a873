"""In-silico physiology: single units' tuning curves and indices, from floating-point gratings and plaids."""
