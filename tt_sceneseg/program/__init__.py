"""Any launch of a Tensix program: how ours are written, and how anybody's are inspected."""
