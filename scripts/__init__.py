"""Maintainers' commands, which write into a checkout. `python -m scripts --help` lists them."""
