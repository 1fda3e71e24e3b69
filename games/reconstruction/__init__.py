"""The reconstruction game of the pressure paper."""

from games.reconstruction.options import ReconstructionOptions
from games.spec import entry_points

__getattr__ = entry_points(__name__, ReconstructionOptions)
