"""Wrapping a module without changing its attributes or the keys of its checkpoints."""

from typing import Any, ClassVar

from torch import nn


class Wrapper(nn.Module):
    """Reads and writes of the wrapped module's attributes pass through, and its keys stay."""

    own_attributes: ClassVar[tuple[str, ...]] = ()
    """Never passed through, even if the wrapped module has an attribute of the same name."""

    def __init__(self, wrapped: nn.Module) -> None:
        super().__init__()
        self.wrapped = wrapped
        self.training = wrapped.training
        self.register_state_dict_post_hook(_hide_wrapper)
        self.register_load_state_dict_pre_hook(_restore_wrapper)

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


def unwrapped(module: nn.Module) -> nn.Module:
    return unwrapped(module.wrapped) if isinstance(module, Wrapper) else module


def _hide_wrapper(_wrapper: Wrapper, state: dict[str, Any], prefix: str, _metadata: Any) -> None:
    inner = f"{prefix}wrapped."
    keys = [key for key in state if key.startswith(inner)]
    state.update({prefix + key.removeprefix(inner): state.pop(key) for key in keys})


def _restore_wrapper(wrapper: Wrapper, state: dict[str, Any], prefix: str, *_others: Any) -> None:
    own = wrapper.state_dict().keys() - wrapper.wrapped.state_dict().keys()
    keys = [key.removeprefix(prefix) for key in state if key.startswith(prefix)]
    state.update({f"{prefix}wrapped.{x}": state.pop(prefix + x) for x in keys if x not in own})
