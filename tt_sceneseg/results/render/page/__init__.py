"""The report's page. The modules work out what each section holds, and `templates/` lays it out."""
