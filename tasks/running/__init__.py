"""A run's videos, splits and cache, with its checks, progress and history."""
