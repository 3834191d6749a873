"""Checks that the values of a source fit the way in which it was read, whatever its format and its titles."""
