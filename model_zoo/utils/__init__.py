"""Errors, storage, downloads, hashing, devices and other utilities that the whole package uses."""
