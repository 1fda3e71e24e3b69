"""Loading a trained run, to ask it things."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property, reduce
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from compolab.datasets.pictures import is_picture
from compolab.engine.messages import ids_of
from compolab.errors import InputError
from compolab.files import runs
from compolab.files.runs import RunFolder
from games.parts import checkpoints
from games.parts.candidates import PickCandidate
from games.parts.data import EVALUATION_BATCH
from games.parts.loading import StoredBackbone
from games.parts.replay import answer_to, output_like
from games.parts.tasks import NameAttributes
from games.parts.unlabelled import PickInBatch
from games.runner.building import Builder
from games.runner.population.stored import choose_pair, with_pair
from games.runner.resuming import options_of
from games.runner.settings import Settings
from games.spec import GameSpec, find_game

if TYPE_CHECKING:
    import pandas as pd

ON_ANY_CPU: dict[str, Any] = {
    "eval_messages": "argmax",
    "no_cuda": True,
    "engine": "auto",
    "kernel": "auto",
    "fp16": False,
    "update_freq": 1,
}
_SYMBOLIC = ("attributes", "class")
_INPUT_TYPES = {"images": "uint8", "attributes": "float32", "class": "float32"}


class TrainedRun:
    """A run's agents at its latest checkpoint, on the CPU. They choose their likeliest symbols.

    Args:
        game: For a run of your own game, its `GameSpec` or the name of the module that has it.
        sender, receiver: In a population, the pair to open. The default receiver is one that the
            sender trained with.
    """

    def __init__(
        self,
        folder: str | Path,
        game: GameSpec | str | None = None,
        *,
        sender: int = 0,
        receiver: int | None = None,
    ) -> None:
        self._folder = RunFolder(Path(folder))
        self.config = self._folder.config()
        self.spec = _spec_of(folder, self.config, game)
        self.attributes: dict[str, list[str]] = self.config["attributes"]
        stored = options_of(self.config, self.spec.options)
        self.options = self.spec.options(**{k: ON_ANY_CPU.get(k, x) for k, x in stored.items()})
        self._input_kind = self.config["input"]
        self._input_shape = tuple(self.config["input_shape"])
        self._input_type = _INPUT_TYPES.get(self._input_kind, self._input_kind)
        n_values = tuple(len(values) for values in self.attributes.values())
        builder = Builder(self.spec, self.options, n_values, self._input_shape, torch.device("cpu"))
        structure = builder.structure()
        self._run_axis = (None,) * structure.run_axis
        self.game, setup = builder.build([self.options.values_with_role("per_run")])
        self.names_attributes = isinstance(setup.task, NameAttributes)
        self.picks_candidates = isinstance(setup.task, PickCandidate | PickInBatch)
        self._shares_candidates = structure.shares_candidates
        self.pair = choose_pair(self.options, sender, receiver)
        """The numbers of the sender and the receiver in their population."""
        checkpoint = with_pair(checkpoints.load(Path(folder, runs.CHECKPOINT)), self.pair)
        checkpoints.restore_weights(self.game, [checkpoint], structure.all_stacked)
        optimizer = builder.optimizer(self.game, setup)
        Settings(self.game, optimizer).load_state_dict(checkpoint["settings"])
        self.game.eval().requires_grad_(False)
        self.sender, self.receiver = self.game.sender, self.game.receiver
        """If the game has stacked layers, their tensors lead with a run axis of length 1."""

    @cached_property
    def language(self) -> "pd.DataFrame":
        """The last validation's language: a column for each attribute, `message` and `count`."""
        import pandas as pd

        language = self._folder.language(self._folder.sender_file(self.pair[0]))
        messages = [tuple(language.symbols(row)) for row in range(len(language))]
        return pd.DataFrame(language.columns()).assign(message=messages, count=language.counts)

    def describe(self, thing: Any) -> Any:
        """The message for what the sender sees: an image, a row of inputs, or attributes.

        Attributes are a value each, in order or by name, and a value is a name or an index.
        A message of variable length comes without its EOS. A batch gives a list of messages.
        """
        thing, eos = self._from_pandas(thing), self.config["eos"]

        def describe_all(things: list[Any]) -> list[list[int]]:
            messages = ids_of(self.sender(self._inputs(things), None)).reshape(len(things), -1)
            return [ids[: ids.index(eos)] if eos in ids else ids for ids in messages.tolist()]

        return _one_or_many(describe_all, thing, self._is_batch(thing))

    def read(self, message: Any) -> Any:
        """The value of each attribute that the receiver takes the message to mean, by name.

        A batch of messages gives a list of these.
        """
        if not self.names_attributes:
            raise InputError(f"the receiver of {self.spec.name} names no attributes: use `pick`")

        def read_all(messages: list[Any]) -> list[dict[str, str]]:
            logits = self._answer(messages, None).view(len(messages), len(self.attributes), -1)
            return [
                {name: values[row[i]] for i, (name, values) in enumerate(self.attributes.items())}
                for row in logits.argmax(-1).tolist()
            ]

        return _one_or_many(read_all, message, _is_nested(message))

    def pick(self, message: Any, candidates: Any) -> Any:
        """The index of the candidate that the receiver takes the message to be about.

        The candidates are a batch, as `describe` takes it. A batch of messages gives a list.
        """
        if self.names_attributes:
            raise InputError(f"the receiver of {self.spec.name} sees no candidates: use `read`")
        if not self._is_batch(candidates := self._from_pandas(candidates)):
            raise InputError("give a list, an array or a DataFrame of candidates")
        shown = self._inputs(candidates)[None]

        def pick_all(messages: list[Any]) -> list[int]:
            return self._answer(messages, shown).reshape(len(messages), -1).argmax(-1).tolist()

        size = EVALUATION_BATCH if self._shares_candidates else 1
        return _one_or_many(pick_all, message, _is_nested(message), size)

    def _answer(self, messages: list[Any], receiver_input: Tensor | None) -> Tensor:
        # The sender's output for any input shows the form in which the receiver expects messages.
        blank = torch.from_numpy(np.zeros((1, *self._input_shape), self._input_type))
        shape = ids_of(example := self.sender(blank[self._run_axis], None)).shape
        ids = torch.tensor([self._padded(message, shape.numel()) for message in messages])
        ids = ids.view(-1, *shape[1 + len(self._run_axis) :])[self._run_axis]
        output = output_like(example, ids, self.options.vocab_size)
        return answer_to(self.game, output, receiver_input)

    def _padded(self, message: Any, size: int) -> list[int]:
        eos, vocab_size, ids = self.config["eos"], self.options.vocab_size, np.asarray(message)
        length = size - (eos is not None)
        fits = ids.ndim == 1 and (len(ids) == length if eos is None else len(ids) <= length)
        if not fits or not np.isin(ids, range(vocab_size)).all():
            raise InputError(
                f"a message is {'' if eos is None else 'up to '}{length} symbols from 0 to "
                f"{vocab_size - 1}, not {message}"
            )
        return [*map(int, ids), *[eos] * (size - len(ids))]

    def _from_pandas(self, thing: Any) -> Any:
        """A DataFrame, such as `language`, or one of its rows, as plain values."""
        if hasattr(thing, "columns"):
            return thing.filter(list(self.attributes)).to_dict("records")
        if hasattr(thing, "iloc") and set(self.attributes) <= set(thing.index):
            return thing[list(self.attributes)].to_dict()
        return thing

    def _is_batch(self, thing: Any) -> bool:
        if self._input_kind in _SYMBOLIC:
            return _is_nested(thing)
        if self._needs_backbone(thing) or getattr(thing, "ndim", 1) == 0:
            return False
        if not (isinstance(thing, Collection) and len(thing)):
            return False
        if self._needs_backbone(first := next(iter(thing))):
            return True
        is_grey = self._input_kind == "images" and (*np.shape(first), 1) == self._input_shape
        return is_grey or np.ndim(first) >= len(self._input_shape)

    def _inputs(self, things: Iterable[Any]) -> Tensor:
        read = self._one_hots if self._input_kind in _SYMBOLIC else self._array
        return torch.from_numpy(np.array([*map(read, things)], self._input_type))[self._run_axis]

    def _one_hots(self, meaning: Any) -> np.ndarray:
        if len(meaning) != len(self.attributes):
            raise InputError(f"give a value for each of {', '.join(self.attributes)}")
        if not isinstance(meaning, Mapping):
            meaning = dict(zip(self.attributes, np.asarray(meaning, object), strict=True))
        parts = []
        for name, values in self.attributes.items():
            value = meaning.get(name)
            known = values if isinstance(value, str) else range(len(values))
            if value not in known:
                raise InputError(f"{name} has no value {value!r}: see the run's `attributes`")
            parts.append(np.arange(len(values)) == known.index(value))
        return reduce(np.kron, parts) if self._input_kind == "class" else np.concatenate(parts)

    def _array(self, thing: Any) -> np.ndarray:
        if self._needs_backbone(thing):
            return self._backbone(thing).numpy()
        is_image = self._input_kind == "images"
        values = np.atleast_3d(thing) if is_image else np.asarray(thing)
        if values.shape != self._input_shape or (is_image and values.dtype != np.uint8):
            raise InputError(
                f"the sender takes {'a uint8 image' if is_image else 'an array'} of shape "
                f"{self._input_shape}, not {values.dtype} of shape {values.shape}"
            )
        return values

    def _needs_backbone(self, thing: Any) -> bool:
        return bool(getattr(self.options, "backbone", None)) and is_picture(thing)

    @cached_property
    def _backbone(self) -> StoredBackbone:
        options: Any = self.options
        return StoredBackbone(options, self.config["execution"]["pretrained"]["weights"])


load_run = TrainedRun


def _one_or_many(
    function: Callable[[list[Any]], list[Any]],
    items: Any,
    is_batch: bool,
    size: int = EVALUATION_BATCH,
) -> Any:
    """Apply a function of up to `size` items to a batch of any size, or to one item."""
    items = list(items) if is_batch else [items]
    results = [
        x for start in range(0, len(items), size) for x in function(items[start : start + size])
    ]
    return results if is_batch else results[0]


def _is_nested(items: Any) -> bool:
    """Whether these are several meanings or messages, and not the values or symbols of one."""
    first: Any = None if isinstance(items, Mapping) else next(iter(items), None)
    return isinstance(first, Mapping) or np.ndim(first) > 0


def _spec_of(folder: str | Path, config: dict[str, Any], game: GameSpec | str | None) -> GameSpec:
    """Importing a module runs it, so a folder alone can name none but our own games."""
    name = config["game"]
    if "attributes" not in config:
        raise InputError(f"{folder} holds a run of {name}, which has no GameSpec")
    if game is None:
        if not (re.fullmatch(r"games\.[a-z_]+", name) and find_spec(name)):
            raise InputError(
                f"{folder} holds a run of {name}. If you trust that module, name it: game={name!r} "
                f"in Python, or --game {name}"
            )
        game = name
    return find_game(game) if isinstance(game, str) else game
