"""The building blocks with which families present results: tables, text, references and figure styles."""
