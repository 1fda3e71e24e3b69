"""Sweeps, their statistics and reports, and the papers' experiments."""
