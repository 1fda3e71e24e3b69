"""Saving the plain numbers that training changes, such as a temperature or a learning rate."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn


class Settings:
    """The numbers on modules and on the optimiser's groups that differ from their initial values.

    The others are not saved, so that a flag can still change them for a loaded checkpoint.
    """

    def __init__(self, game: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self.game, self.optimizer = game, optimizer
        self.initial = self._numbers()

    def state_dict(self) -> dict[str, Any]:
        changed = {key: x for key, x in self._numbers().items() if x != self.initial.get(key)}
        for name, baselines in self._baselines():
            changed[f"{name}/baselines"] = {key: dict(vars(x)) for key, x in baselines.items()}
        return changed

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for owner, values in self._owners():
            values.update(
                {key: state[f"{owner}.{key}"] for key in values if f"{owner}.{key}" in state}
            )
        for name, baselines in self._baselines():
            for key, values in state.get(f"{name}/baselines", {}).items():
                vars(baselines[key]).update(values)

    def _numbers(self) -> dict[str, Any]:
        return {
            f"{owner}.{key}": value
            for owner, values in self._owners()
            for key, value in values.items()
            if not key.startswith("_") and key != "training" and _is_number(value)
        }

    def _owners(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for index, group in enumerate(self.optimizer.param_groups):
            yield f"optimizer.{index}", group
        for name, module in self.game.named_modules():
            yield ".".join(part for part in name.split(".") if part != "wrapped"), vars(module)

    def _baselines(self) -> Iterator[tuple[str, Any]]:
        """EGG keeps REINFORCE's baselines in plain objects, outside `state_dict`."""
        for name, values in self._owners():
            if "baselines" in values:
                yield name, values["baselines"]
            elif hasattr(values.get("baseline"), "predict"):
                yield name, {"loss": values["baseline"]}


def _is_number(value: Any) -> bool:
    """A tuple of numbers counts too, such as Adam's betas."""
    return all(type(x) in (int, float) for x in (value if type(value) is tuple else [value]))
