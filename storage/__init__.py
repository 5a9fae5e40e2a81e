"""Artifacts, videos, datasets and weights on disk."""
