"""From frames and depth to the maps that the streams look at."""
