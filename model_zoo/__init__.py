"""Layers, architectures, trained weights, image datasets and training."""
