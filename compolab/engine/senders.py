"""Finding the layers of a sender that the plugins need, and recording what they give.

EGG's own classes are known. Any other sender declares its parts by the attributes that `Parts`
lists. Both kinds are also found inside wrapper modules.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn

from compolab.engine.messages import EOS, as_ids, message_of, shifted, without_last_step
from compolab.engine.wrapper import Wrapper, unwrapped
from compolab.errors import InputError, print_notes

Outputs = dict[nn.Module | None, list[Any]]
"""What each module returned, with an entry for each call."""

# The names of the logits layer and of the hidden layer, and whether the sender is recurrent.
_EGG_SENDERS = {
    "AlwaysRelaxedWrapper": ("agent", "", False),
    "GumbelSoftmaxWrapper": ("agent", "", False),
    "ReinforceWrapper": ("agent", "", False),
    "RnnSenderGS": ("hidden_to_output", "agent", True),
    "RnnSenderReinforce": ("hidden_to_output", "agent", True),
    "TransformerSenderReinforce": ("embedding_to_vocab", "agent", True),
    "ModifSender": ("decoder.out", "", True),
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
        is_known: False until a first message has shown what the wrappers do to it.
    """

    def __init__(self, sender: nn.Module) -> None:
        sampling = _path_to(sender, _samples)
        self.sender, self._path = sender, sampling or [sender]
        self.core = unwrapped(self._path[-1])
        logits, hidden, recurrent = _egg_layers(self.core) or ("", "", False)
        declaring = [unwrapped(x) for x in sampling or _path_to(sender, _declares) or [sender]]
        # A layer is kept as its owner and its name, since a user may replace it later.
        self._logits = _declared(declaring, "logits_layer") or (self.core, logits)
        self._hidden = _declared(declaring, "hidden_layer") or (self.core, hidden)
        self.stepwise: bool = _value(declaring, "stepwise", recurrent)
        eos = _value(declaring, "eos", EOS if recurrent else None)
        self.appends, self.shift = isinstance(eos, int) and eos == EOS, 0
        is_declared = self._logits[1] == "logits_layer"
        if is_declared and not (eos is None or self.appends):
            raise InputError(f"a sender's `eos` must be {EOS} or None, not {eos!r}")
        size = getattr(self.logits_layer, "out_features", None) if recurrent else None
        self.vocab_size: int | None = getattr(self.core, "vocab_size", size)
        self.is_known = all(is_compiled(x) or type(x) is nn.DataParallel for x in self._path[:-1])
        self.is_announced = is_declared and len(self._path) == 1
        self._is_rewritten = False
        self._is_compiled = any(map(is_compiled, sender.modules()))
        self._is_spread = any(len(getattr(x, "device_ids", ())) > 1 for x in self._path)

    @property
    def logits_layer(self) -> nn.Module | None:
        owner, name = self._logits
        return attrgetter(name)(owner) if name else None

    @property
    def hidden_layer(self) -> nn.Module | None:
        owner, name = self._hidden
        return attrgetter(name)(owner) if name else None

    @property
    def eos(self) -> int | None:
        return EOS if self.appends and not self.shift else None

    @contextmanager
    def recording(self, *modules: nn.Module | None) -> Iterator[Outputs]:
        """Collect what `modules` return inside the block, where other hooks on the sender run too.

        The first message recorded shows what the wrappers do to it.
        """
        if self._is_spread:
            raise InputError(
                "DataParallel spreads the sender over several GPUs, so its layers can't be read: "
                'use one GPU, or else when="after" and no extra loss'
            )
        outputs: Outputs = defaultdict(list)
        watched = () if self.is_known else (self.sender, self._path[-1], self.logits_layer)
        hooks = [
            module.register_forward_hook(lambda module, _, output: outputs[module].append(output))
            for module in {*modules, *watched}
            if module is not None
        ]
        try:
            with uncompiled(self._is_compiled):
                yield outputs
        finally:
            for hook in hooks:
                hook.remove()
        if not self.is_known and outputs[self.sender]:
            self._learn_wrappers(outputs)

    def announce(self) -> None:
        """Say once what was recognised. A sender that declares its parts needs no note."""
        if self.is_announced or not self.is_known:
            return
        self.is_announced = True
        names = " in ".join(type(unwrapped(module)).__name__ for module in reversed(self._path))
        facts = ["a wrapper changes its messages"] if self._is_rewritten else []
        for part, (_, name) in {"logits": self._logits, "state": self._hidden}.items():
            facts.append(f"{part} from `{name}`" if name else f"no {part}")
        if self.shift:
            facts.append(f"ids raised by {self.shift}")
        facts.append("no EOS" if self.eos is None else "symbol 0 ends a message")
        print_notes([f"the sender is {names}: {', '.join(facts)}"])

    def _learn_wrappers(self, outputs: Outputs) -> None:
        self.is_known = True
        inner, outer = outputs[self._path[-1]], message_of(outputs[self.sender][0])
        shift = _shift_between(message_of(inner[0]), outer, self.appends) if inner else None
        if shift is not None and len(inner) == 1:
            logits = outputs[self.logits_layer]
            self.shift, self.vocab_size = shift, logits[0].shape[-1] if logits else self.vocab_size
            return
        # The inner sender's logits and vocabulary are not those of the messages.
        self.core, self._is_rewritten = unwrapped(self.sender), True
        self._logits, self.vocab_size = (self.core, ""), None
        if self.appends:
            ids = as_ids(outer)
            self.appends = ids.dim() > 1 and bool((ids[..., -1] == EOS).all())


def parts_of(sender: nn.Module) -> Parts:
    """A noisy sender's own `Parts`, which has seen its messages before the noise, or new ones."""
    shared = vars(sender).get("parts") if isinstance(sender, Wrapper) else None
    return shared if isinstance(shared, Parts) else Parts(sender)


def is_compiled(module: nn.Module) -> bool:
    """Whether `torch.compile` made this module. Torch doesn't export the class."""
    return type(module).__name__ == "OptimizedModule"


def uncompiled(needed: bool) -> AbstractContextManager[Any]:
    """Compiled code skips hooks that were added after its first run."""
    if needed and not torch.compiler.is_compiling():
        return torch.compiler.set_stance("force_eager")
    return nullcontext()


def _path_to(module: nn.Module, is_sender: Callable[[nn.Module], bool]) -> list[nn.Module]:
    """The modules from `module` down to the only sender in it. Empty if there isn't just one."""
    inner = unwrapped(module)
    if is_sender(inner) and not is_compiled(inner):  # A compiled module has another's attributes.
        return [module]
    paths = [path for child in inner.children() if (path := _path_to(child, is_sender))]
    return [module, *paths[0]] if len(paths) == 1 else []


def _samples(module: nn.Module) -> bool:
    return bool(_egg_layers(module) or _declared([module], "logits_layer"))


def _declares(module: nn.Module) -> bool:
    return hasattr(module, "eos") or bool(_declared([module], "hidden_layer"))


def _egg_layers(module: nn.Module) -> tuple[str, str, bool] | None:
    names = (kind.__name__ for kind in type(module).__mro__ if kind.__module__.startswith("egg."))
    return next((_EGG_SENDERS[name] for name in names if name in _EGG_SENDERS), None)


def _declared(path: list[nn.Module], name: str) -> tuple[nn.Module, str] | None:
    """The outermost module that has a layer of this name, and the name."""
    return next(((x, name) for x in path if isinstance(getattr(x, name, None), nn.Module)), None)


def _value(path: list[nn.Module], name: str, default: Any) -> Any:
    return next((getattr(module, name) for module in path if hasattr(module, name)), default)


def _shift_between(inner: Any, outer: Any, appends: bool) -> int | None:
    """By how much the ids of `outer` exceed those of `inner`. None if they differ otherwise."""
    if not (isinstance(inner, Tensor) and isinstance(outer, Tensor)):
        return None
    floats = inner.is_floating_point()
    if floats != outer.is_floating_point() or as_ids(inner).shape != as_ids(outer).shape:
        return None
    if appends:  # A wrapper may shift the words, and keep the closing EOS.
        inner, outer = without_last_step(inner), without_last_step(outer)
    shift = outer.shape[-1] - inner.shape[-1] if floats else int((outer - inner).max())
    return shift if shift >= 0 and torch.equal(shifted(inner, shift).to(outer), outer) else None
