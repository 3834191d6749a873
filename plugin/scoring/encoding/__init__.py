"""Encoding models: fitted maps from images to the responses of recorded units."""
