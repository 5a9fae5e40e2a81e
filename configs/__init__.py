"""The typed settings and their presets."""
