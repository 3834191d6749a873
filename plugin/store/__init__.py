"""The result store: its records and files, queries of them, and migrations from earlier formats."""
