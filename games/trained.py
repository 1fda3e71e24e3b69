"""Loading a trained run, to ask it things."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from functools import cached_property, reduce
from importlib.util import find_spec
from itertools import islice
from operator import getitem
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from callbacks import checkpoints
from compolab.datasets.pictures import is_picture
from compolab.engine.messages import ids_of
from compolab.errors import InputError
from compolab.files import runs
from compolab.files.runs import RunFolder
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


class TrainedRun:
    """A run's agents at its latest checkpoint, on the CPU. They choose their likeliest symbols."""

    def __init__(
        self,
        folder: str | Path,
        game: GameSpec | str | None = None,
        sender: int = 0,
        receiver: int | None = None,
    ) -> None:
        self._folder = RunFolder(Path(folder))
        self.config = self._folder.config()
        self.spec = _spec_of(folder, self.config, game)
        self.attributes: dict[str, list[str]] = self.config["attributes"]
        stored = options_of(self.config, self.spec.options)
        self.options = self.spec.options(**{k: ON_ANY_CPU.get(k, x) for k, x in stored.items()})
        self._input_shape = tuple(self.config["input_shape"])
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
        Settings(self.game, builder.optimizer(self.game, setup)).load_state_dict(
            checkpoint["settings"]
        )
        self.game.eval().requires_grad_(False)

    @property
    def sender(self) -> nn.Module:
        """If the game trains in stacks, both agents' tensors lead with a run axis of length 1."""
        return self.game.sender

    @property
    def receiver(self) -> nn.Module:
        return self.game.receiver

    @cached_property
    def language(self) -> "pd.DataFrame":
        """The last validation's language: a column for each attribute, `message` and `count`."""
        import pandas as pd

        language = self._folder.language(self._folder.sender_file(self.pair[0]))
        messages = [tuple(language.symbols(row)) for row in range(len(language))]
        return pd.DataFrame(language.columns()).assign(message=messages, count=language.counts)

    def describe(self, thing: Any) -> list[Any]:
        """The message for what the sender sees: an image, a row of inputs, or attributes.

        Attributes are a value each, in order or by name, and a value is a name or an index.
        A message of variable length comes without its EOS. A batch gives a list of messages.
        """
        is_batch = self._is_batch(thing := self._things(thing))
        messages: list[list[int]] = []
        for things in _in_batches(thing if is_batch else [thing]):
            inputs = torch.stack([self._input(each) for each in things])
            ids = ids_of(self.sender(inputs[self._run_axis], None)).reshape(len(things), -1)
            messages += map(self._before_eos, ids.tolist())
        return messages if is_batch else messages[0]

    def read(self, message: Any) -> Any:
        """The value of each attribute that the receiver takes the message to mean, by name.

        A batch of messages gives a list of these.
        """
        if not self.names_attributes:
            raise InputError(f"the receiver of {self.spec.name} names no attributes: use `pick`")
        names, values = self.attributes.keys(), self.attributes.values()
        is_batch, meanings = _is_nested(message), []
        for messages in _in_batches(message if is_batch else [message]):
            logits = self._answer(messages, None).view(len(messages), len(names), -1)
            for guesses in logits.argmax(-1).tolist():
                meanings.append(dict(zip(names, map(getitem, values, guesses), strict=True)))
        return meanings if is_batch else meanings[0]

    def pick(self, message: Any, candidates: Any) -> Any:
        """The index of the candidate that the receiver takes the message to be about.

        The candidates are a batch, as `describe` takes it. A batch of messages gives a list.
        """
        if self.names_attributes:
            raise InputError(f"the receiver of {self.spec.name} sees no candidates: use `read`")
        if not self._is_batch(candidates := self._things(candidates)):
            raise InputError("give a list, an array or a DataFrame of candidates")
        shown = torch.stack([self._input(candidate) for candidate in candidates])
        is_batch, picks = _is_nested(message), []
        size = EVALUATION_BATCH if self._shares_candidates else 1
        for messages in _in_batches(message if is_batch else [message], size):
            logits = self._answer(messages, shown[None][self._run_axis])
            picks += logits.reshape(len(messages), -1).argmax(-1).tolist()
        return picks if is_batch else picks[0]

    def _things(self, thing: Any) -> Any:
        """A DataFrame, such as `language`, or one of its rows, as plain values."""
        if hasattr(thing, "columns"):
            return thing.filter(list(self.attributes)).to_dict("records")
        if hasattr(thing, "iloc") and set(self.attributes) <= set(thing.index):
            return thing[list(self.attributes)].to_dict()
        return thing

    @cached_property
    def _backbone(self) -> StoredBackbone:
        options: Any = self.options
        return StoredBackbone(options, self.config["execution"]["pretrained"]["weights"])

    def _needs_backbone(self, thing: Any) -> bool:
        return bool(getattr(self.options, "backbone", None)) and is_picture(thing)

    def _answer(self, messages: Sequence[Any], receiver_input: Tensor | None) -> Tensor:
        anything = torch.zeros((1, *self._input_shape), dtype=self._input_type)
        shape = ids_of(example := self.sender(anything[self._run_axis], None)).shape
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

    def _before_eos(self, ids: list[int]) -> list[int]:
        return ids[: ids.index(eos)] if (eos := self.config["eos"]) in ids else ids

    def _is_batch(self, thing: Any) -> bool:
        if self.config["input"] in ("attributes", "class"):
            return _is_nested(thing)
        if not isinstance(thing, Sized) or getattr(thing, "ndim", 1) == 0 or not len(thing):
            return False
        item = next(iter(thing))  # type: ignore[call-overload]
        if self._needs_backbone(thing) or self._needs_backbone(item):
            return not self._needs_backbone(thing)
        first = np.shape(item)
        is_grey = self.config["input"] == "images" and (*first, 1) == self._input_shape
        return is_grey or len(first) >= len(self._input_shape)

    @property
    def _input_type(self) -> torch.dtype:
        kinds = {"images": "uint8", "attributes": "float32", "class": "float32"}
        return torch.from_numpy(np.zeros(0, kinds.get(kind := self.config["input"], kind))).dtype

    def _input(self, thing: Any) -> Tensor:
        if self.config["input"] in ("attributes", "class"):
            return self._one_hots(thing)
        if self._needs_backbone(thing):
            return self._backbone(thing)
        is_image = self.config["input"] == "images"
        values = np.atleast_3d(thing) if is_image else np.asarray(thing)
        if values.shape != self._input_shape or (is_image and values.dtype != np.uint8):
            raise InputError(
                f"the sender takes {'a uint8 image' if is_image else 'an array'} of shape "
                f"{self._input_shape}, not {values.dtype} of shape {values.shape}"
            )
        return torch.from_numpy(values.copy()).to(self._input_type)

    def _one_hots(self, meaning: Any) -> Tensor:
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
            parts.append(torch.arange(len(values)) == known.index(value))
        is_class = self.config["input"] == "class"
        return (reduce(torch.kron, parts) if is_class else torch.cat(parts)).float()


def load_run(
    folder: str | Path,
    game: GameSpec | str | None = None,
    *,
    sender: int = 0,
    receiver: int | None = None,
) -> TrainedRun:
    """Open a run's folder. Its data set isn't needed.

    A run of your own game needs `game`: its `GameSpec`, or the name of the module that has it.
    Of a population it opens one pair: `sender`, and `receiver` or else one that it trained with.
    """
    return TrainedRun(folder, game, sender, receiver)


def _is_nested(items: Any) -> bool:
    """Whether these are several meanings or messages, and not the values or symbols of one."""
    first: Any = None if isinstance(items, Mapping) else next(iter(items), None)
    return isinstance(first, Mapping) or np.ndim(first) > 0


def _in_batches(items: Iterable[Any], size: int = EVALUATION_BATCH) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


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
