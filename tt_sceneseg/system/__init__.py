"""The host: errors, files, git, text, and process trees that die with their parent."""
