"""Cores, GPUs, worker processes and Slurm."""
