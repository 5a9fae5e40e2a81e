"""What the training stages need: examples, checkpoints and the training loop."""
