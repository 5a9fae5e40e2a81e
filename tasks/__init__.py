"""The Luigi tasks, the steps that they run, and the code that they share."""
