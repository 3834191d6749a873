"""Large public data sets, read in their own layout from directories that the user names."""
