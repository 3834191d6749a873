"""Labelled image sets and the movies made from them."""
