"""Fine-tuning a feature network on a dataset's own classes."""
