"""Files on disk: atomic writes, and the run folder with its format and migrations."""
