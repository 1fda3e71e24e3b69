"""The one place that imports EGG, and what stands in where EGG isn't installed.

With EGG, `Callback` and `Interaction` are EGG's own classes.
"""

from compolab.engine.trainers import Callback, Interaction, choose_engine, make_trainer

__all__ = ["Callback", "Interaction", "choose_engine", "make_trainer"]
