"""Fine-tuning of a backbone: its class layer, its crops and its update rule."""
