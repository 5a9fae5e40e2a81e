"""What a run shows: its report, charts, pictures and tables."""
