"""Tables, figures, HTML reports and citations, generated from results."""
