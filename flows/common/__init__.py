"""What the flows and the commands both use: parameters, endings and the terminal."""
