"""How a split's test videos are scored, and the figures that result."""
