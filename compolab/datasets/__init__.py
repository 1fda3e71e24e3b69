"""Data sets: renderers, loaders and splits."""
