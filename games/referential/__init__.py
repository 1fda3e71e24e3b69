"""The referential game: pick the target among distractors."""

from games.referential.options import ReferentialOptions
from games.spec import entry_points

__getattr__ = entry_points(__name__, ReferentialOptions)
