"""Depth estimators, and the training of the built-in one."""
