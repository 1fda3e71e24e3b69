"""The reconstruction game of the pressure paper."""

from games.reconstruction.game import ReconstructionGame
from games.shared.training import Commands

_commands = Commands(ReconstructionGame())
main, main_many, plan = _commands.main, _commands.main_many, _commands.plan

__all__ = ["main", "main_many"]
