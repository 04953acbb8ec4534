"""A `Program`'s source built in other ways than for timing: to find its races, or to say what it waits for."""
