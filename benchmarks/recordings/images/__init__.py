"""Loading of a user's images from files and arrays, and detection of duplicates among them."""
