"""Accuracy under the common corruptions, from the released files or regenerated from clean images."""
