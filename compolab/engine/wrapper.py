"""Wrapping a module without changing its attributes or the keys of its checkpoints."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar

import torch
from torch import nn

_INNER = "wrapped."


class Wrapper(nn.Module):
    """Reads and writes of the wrapped module's attributes pass through, and its keys stay."""

    own_attributes: ClassVar[tuple[str, ...]] = ()
    """Never passed through, even if the wrapped module has an attribute of the same name."""

    def __init__(self, wrapped: nn.Module) -> None:
        super().__init__()
        self.wrapped = wrapped
        self.training = wrapped.training

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            # `copy` and `pickle` look for their hooks before there is anything wrapped.
            if name.startswith("_") or name == "wrapped":
                raise
            return getattr(self.wrapped, name)

    def __setattr__(self, name: str, value: Any) -> None:
        own = name in self.own_attributes or name in vars(self) or name.startswith("_")
        if own or name == "wrapped" or hasattr(type(self), name) or not hasattr(self.wrapped, name):
            super().__setattr__(name, value)
        else:
            setattr(self.wrapped, name, value)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        prefix = kwargs.get("prefix", "")
        state = super().state_dict(*args, **kwargs)
        keys = [key for key in state if key.startswith(prefix + _INNER)]
        _rename(state, keys, old=prefix + _INNER, new=prefix)
        return state

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:  # type: ignore[override]
        own = {prefix + key for key in super().state_dict() if not key.startswith(_INNER)}
        keys = [key for key in state_dict if key.startswith(prefix) and key not in own]
        _rename(state_dict, keys, old=prefix, new=prefix + _INNER)
        super()._load_from_state_dict(state_dict, prefix, *args)


def _rename(state: dict[str, Any], keys: list[str], old: str, new: str) -> None:
    state.update({new + key.removeprefix(old): state.pop(key) for key in keys})


@contextmanager
def outputs_of(module: nn.Module | None) -> Iterator[list[Any]]:
    """Collect what `module` returns inside the block. Nothing stays cached on the module."""
    outputs: list[Any] = []
    if module is None:
        yield outputs
        return
    with module.register_forward_hook(lambda _module, _input, output: outputs.append(output)):
        yield outputs


def unwrapped(module: nn.Module) -> nn.Module:
    return unwrapped(module.wrapped) if isinstance(module, Wrapper) else module


def is_compiled(module: nn.Module) -> bool:
    """Whether `torch.compile` made this module. Torch doesn't export the class."""
    return type(module).__name__ == "OptimizedModule"


def uncompiled(needed: bool) -> AbstractContextManager[Any]:
    """Compiled code skips hooks that were added after its first run."""
    if needed and not torch.compiler.is_compiling():
        return torch.compiler.set_stance("force_eager")
    return nullcontext()
