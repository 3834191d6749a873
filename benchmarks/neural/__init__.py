"""Benchmarks that compare a layer's responses to images with recorded ones."""
