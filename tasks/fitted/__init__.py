"""The fitted model, which evaluation and prediction share, and its file."""
