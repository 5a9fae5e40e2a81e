"""The algorithms and networks, which take arrays and return arrays."""
