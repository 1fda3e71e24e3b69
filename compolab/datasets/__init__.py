"""Data sets: renderers, loaders and splits."""

NAMED_SETS = ("rendered_shapes3d", "shapes3d", "rendered_obverter", "obverter")
