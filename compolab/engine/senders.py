"""Finding the layers of a sender that the plugins need.

EGG's own classes are known. Any other sender declares its parts by the attributes that `Parts`
lists. Both kinds are also found inside wrapper modules.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Categorical, RelaxedOneHotCategorical

from compolab.engine.messages import EOS, ends_in_eos, message_of, shift_between
from compolab.engine.wrapper import Wrapper, is_compiled, outputs_of, uncompiled, unwrapped
from compolab.errors import InputError, print_notes
from compolab.stacked.symbols import harden


class _Layers(NamedTuple):
    logits: str
    hidden: str = ""
    recurrent: bool = False


_EGG_SENDERS = {
    "AlwaysRelaxedWrapper": _Layers("agent"),
    "GumbelSoftmaxWrapper": _Layers("agent"),
    "ReinforceWrapper": _Layers("agent"),
    "RnnSenderGS": _Layers("hidden_to_output", "agent", recurrent=True),
    "RnnSenderReinforce": _Layers("hidden_to_output", "agent", recurrent=True),
    "TransformerSenderReinforce": _Layers("embedding_to_vocab", "agent", recurrent=True),
    "ModifSender": _Layers("decoder.out", recurrent=True),
}


class Parts:
    """What is known of `sender`. The first four parts are declared by attributes of those names.

    Attributes:
        logits_layer: The module whose output is the logits, or None.
        hidden_layer: The module whose output is the state behind a message, or None.
        stepwise: Whether `logits_layer` is called once per symbol, and sees the symbols so far.
        eos: 0 if that symbol ends a message and the sender appends one to each, else None.
        appends: Whether the last symbol never varies. A wrapper may have made it other than EOS.
        shift: What wrappers add to each id, as EGG's `PlusOneWrapper` does.
        vocab_size: The number of symbols that `core` chooses among, if it tells.
        core: The module that samples the message: `sender` itself, or one inside it.
    """

    def __init__(self, sender: nn.Module) -> None:
        self.sender = sender
        sampling = _path_to(sender, _samples)
        declaring = sampling or _path_to(sender, _declares) or [sender]
        self._path = sampling or [sender]
        self.core = unwrapped(self._path[-1])
        known = _egg_layers(self.core) or _Layers("")
        # Layers are kept as (owner, name), since a user may replace them later.
        self._logits = _declared(declaring, "logits_layer") or (self.core, known.logits)
        self._hidden = _declared(declaring, "hidden_layer") or (self.core, known.hidden)
        self.stepwise = bool(_value(declaring, "stepwise", known.recurrent))
        eos = _value(declaring, "eos", EOS if known.recurrent else None)
        self.eos = EOS if isinstance(eos, int) and eos == EOS else None
        if self.eos is None and eos is not None and _declared(declaring, "logits_layer"):
            raise InputError(f"a sender's `eos` must be {EOS} or None, not {eos!r}")
        self.appends, self.shift = self.eos is not None, 0
        size = getattr(self.logits_layer, "out_features", None) if known.recurrent else None
        self.vocab_size: int | None = getattr(self.core, "vocab_size", size)
        self.is_compiled = any(map(is_compiled, sender.modules()))
        self.is_known = all(map(_passes_on, self._path[:-1]))
        """False until a first message has shown what the wrappers do to it."""
        self.is_announced = len(self._path) == 1 and bool(_declared(declaring, "logits_layer"))
        self._is_opaque = False

    @property
    def logits_layer(self) -> nn.Module | None:
        owner, name = self._logits
        return owner.get_submodule(name) if name else None

    @property
    def hidden_layer(self) -> nn.Module | None:
        owner, name = self._hidden
        return owner.get_submodule(name) if name else None

    @property
    def is_gumbel(self) -> bool:
        return getattr(self.core, "temperature", None) is not None

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Inside this block, hooks on the sender's layers run, once for each call of a layer."""
        if any(len(getattr(module, "device_ids", ())) > 1 for module in self._path):
            raise InputError(
                "the layers of a sender that DataParallel spreads over several GPUs can't be "
                'read: use one GPU, or no pressure and when="after"'
            )
        with uncompiled(self.is_compiled):
            yield

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Learn, from the first message sent inside this block, what the wrappers do to it."""
        if self.is_known:
            yield
            return
        with (
            self.opened(),
            outputs_of(self.logits_layer) as logits,
            outputs_of(self._path[-1]) as inner,
            outputs_of(self.sender) as outer,
        ):
            yield
        if outer and not self.is_known:
            self._learn(logits, inner, message_of(outer[0]))

    def _learn(self, logits: list[Tensor], inner: list[Any], outer: Tensor) -> None:
        self.is_known = True
        once = len(inner) == 1
        shift = shift_between(message_of(inner[0]), outer, self.appends) if once else None
        if shift is None:
            self.appends = self.appends and ends_in_eos(outer)
            self.core, self._is_opaque = unwrapped(self.sender), True
            self._logits, self.vocab_size = (self.core, ""), None
        else:
            self.shift = shift
            self.vocab_size = logits[0].shape[-1] if logits else self.vocab_size
        self.eos = EOS if self.appends and not self.shift else None

    def announce(self) -> None:
        """Say, once, what was guessed. A sender that declares its parts needs no guess."""
        if self.is_known and not self.is_announced:
            self.is_announced = True
            print_notes([str(self)])

    def __str__(self) -> str:
        names = [type(unwrapped(module)).__name__ for module in reversed(self._path)]
        layers = {"logits": self._logits[1], "state": self._hidden[1]}
        facts = [f"{part} from `{name}`" if name else f"no {part}" for part, name in layers.items()]
        facts.insert(0, "a wrapper changes its messages" * self._is_opaque)
        facts.append(f"ids raised by {self.shift}" * bool(self.shift))
        facts.append("no EOS" if self.eos is None else "symbol 0 ends a message")
        return f"the sender is {' in '.join(names)}: {', '.join(filter(None, facts))}"

    def preview(self, logits: Tensor) -> Tensor:
        """The symbols that the next random numbers would make of `logits`, without using them."""
        if callable(own_preview := getattr(self.core, "preview", None)):
            return own_preview(logits)
        with torch.random.fork_rng(devices=[logits.device] if logits.is_cuda else []):
            if not self.is_gumbel:
                ids = Categorical(logits=logits).sample()
                return nn.functional.one_hot(ids, logits.shape[-1]).to(logits)
            soft = RelaxedOneHotCategorical(self.core.temperature, logits=logits).rsample()  # type: ignore[arg-type]
        is_hard = getattr(self.core, "straight_through", False)
        return soft + (harden(soft) - soft).detach() if is_hard else soft


def parts_of(sender: nn.Module) -> Parts:
    """A noisy sender's own `Parts`, which has seen its messages before the noise, or new ones."""
    shared = vars(sender).get("parts") if isinstance(sender, Wrapper) else None
    return shared if isinstance(shared, Parts) else Parts(sender)


def _egg_layers(module: nn.Module) -> _Layers | None:
    from_egg = (kind for kind in type(module).__mro__ if kind.__module__.startswith("egg."))
    return next(filter(None, (_EGG_SENDERS.get(kind.__name__) for kind in from_egg)), None)


def _passes_on(module: nn.Module) -> bool:
    return is_compiled(module) or type(module) is nn.DataParallel


def _samples(module: nn.Module) -> bool:
    return bool(_egg_layers(module) or _declared([module], "logits_layer"))


def _declares(module: nn.Module) -> bool:
    return hasattr(module, "eos") or bool(_declared([module], "hidden_layer"))


def _path_to(module: nn.Module, is_sender: Callable[[nn.Module], bool]) -> list[nn.Module]:
    """The modules from `module` down to the only sender in it. Empty if there isn't just one."""
    inner = unwrapped(module)
    if is_sender(inner) and not is_compiled(inner):  # A compiled module has another's attributes.
        return [module]
    paths = [path for child in inner.children() if (path := _path_to(child, is_sender))]
    return [module, *paths[0]] if len(paths) == 1 else []


def _declared(path: list[nn.Module], name: str) -> tuple[nn.Module, str] | None:
    """The outermost module that has a layer of this name."""
    owners = (unwrapped(m) for m in path if isinstance(getattr(m, name, None), nn.Module))
    return next(((owner, name) for owner in owners), None)


def _value(path: list[nn.Module], name: str, default: Any) -> Any:
    modules = map(unwrapped, path)
    return next((getattr(module, name) for module in modules if hasattr(module, name)), default)
