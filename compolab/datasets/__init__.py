"""Data sets: renderers, loaders and splits."""

NAMED_SETS = ("rendered_shapes3d", "shapes3d", "rendered_obverter", "obverter")

BACKBONE_NAME = r"\w+(\.[\w-]+)?"
"""A model in timm's own list. Names such as hf-hub:... and local-dir:... don't match."""
