"""Recordings, stimuli, activations, metrics and the benchmarks that combine them."""
