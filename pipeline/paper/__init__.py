"""Depth2Action's tables and figures, built on any dataset."""
