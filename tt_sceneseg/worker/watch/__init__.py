"""What lets one worker serve round after round of `check --watch`, and never run code that has since been edited."""
