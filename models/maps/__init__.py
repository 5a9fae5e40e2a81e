"""Turn frames and depth into the maps that the streams take as input."""
