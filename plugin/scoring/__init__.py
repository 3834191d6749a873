"""The scoring pipeline and its clients: model handles, layer maps, comparisons, sweeps and verification."""
