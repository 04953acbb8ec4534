"""What the flows and the commands both use: parameters, the end of a night, and the terminal."""
