"""Grating experiments on single model units, compared with published distributions from macaque V1."""
