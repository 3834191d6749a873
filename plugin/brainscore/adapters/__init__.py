"""Adapters between the interfaces of striate and Brain-Score, in both directions."""
