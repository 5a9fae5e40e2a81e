"""The readers of users' videos, recordings and skeletons."""
