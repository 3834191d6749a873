"""The selectivity of single filters, and the similarity of filters within normalization groups."""
