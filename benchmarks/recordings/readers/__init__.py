"""One reader for each file format. A reader returns labelled data, and leaves matching to `join`."""
