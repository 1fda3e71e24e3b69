"""Training a grid of runs, here or on Slurm. docs/sweeps.md is the manual."""
