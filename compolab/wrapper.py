"""A module that stands in for another without changing its attributes or its checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from torch import nn

_INNER = "wrapped."


class Wrapper(nn.Module):
    """Reads and writes of the wrapped module's attributes pass through, and its keys stay."""

    own_attributes: ClassVar[tuple[str, ...]] = ()
    """Never passed through, even if the wrapped module has an attribute of the same name."""

    def __init__(self, wrapped: nn.Module) -> None:
        super().__init__()
        self.wrapped = wrapped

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
        if own or name == "wrapped" or not hasattr(self.wrapped, name):
            super().__setattr__(name, value)
        else:
            setattr(self.wrapped, name, value)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        prefix = kwargs.get("prefix", "")
        state = super().state_dict(*args, **kwargs)
        for key in [key for key in state if key.startswith(prefix + _INNER)]:
            state[prefix + key.removeprefix(prefix + _INNER)] = state.pop(key)
        return state

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:  # type: ignore[override]
        own = tuple(f"{prefix}{name}." for name in self._modules if name != "wrapped")
        for key in [key for key in state_dict if key.startswith(prefix)]:
            if not key.startswith(own) and key.removeprefix(prefix) not in self._buffers:
                state_dict[prefix + _INNER + key.removeprefix(prefix)] = state_dict.pop(key)
        super()._load_from_state_dict(state_dict, prefix, *args)


@contextmanager
def outputs_of(module: nn.Module | None) -> Iterator[list[Any]]:
    """Collect what `module` returns inside the block. Nothing stays cached on the module."""
    outputs: list[Any] = []
    if module is None:
        yield outputs
        return
    with module.register_forward_hook(lambda _module, _input, output: outputs.append(output)):
        yield outputs
