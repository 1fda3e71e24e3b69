"""The two papers' games. Run one with `python -m games.noisy_images` or `games.reconstruction`."""

from games.trained import load_run

__all__ = ["load_run"]
