"""The image game of the noise paper."""

from games.noisy_images.game import ImageGame
from games.shared.training import Commands

_commands = Commands(ImageGame())
main, main_many, plan = _commands.main, _commands.main_many, _commands.plan

__all__ = ["main", "main_many"]
