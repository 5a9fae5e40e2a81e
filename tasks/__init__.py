"""The Luigi tasks, a file a stage, and what they share."""
