"""Results for people: text, Markdown, JUnit XML and the report."""
