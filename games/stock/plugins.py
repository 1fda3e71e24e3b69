"""Putting the channel, the pressure and the metrics into a stock game's trainer."""

from argparse import Namespace
from pathlib import Path
from typing import Any
from weakref import WeakSet

from torch import nn

from channels import ErasureNoise, MatrixNoise, NoiseSchedule, NoisySender, PermutationNoise
from compolab.engine import Callback
from compolab.engine.senders import parts_of
from compolab.engine.stock import Arguments, game_options, recurrent_vocab_size
from compolab.engine.taps import population_of, senders_of, tap_of
from compolab.errors import InputError, print_notes
from games.stock import folder
from games.stock.logger import FolderLog, PrintsAside, StockLogger
from losses import TopographicPressure

CHANNELS = {"matrix": MatrixNoise, "permutation": PermutationNoise, "erasure": ErasureNoise}


class Plugins:
    """Attaches to the game's first trainer, and to each later one that trains a sender.

    So a game's own probes, such as new receivers for a frozen sender, stay as they are.
    """

    def __init__(self, game: str, options: Namespace, given: set[str], swept: Path | None) -> None:
        self.game, self.options, self.given = game, options, given
        self.folder, self._is_swept = swept or options.out_dir, swept is not None
        self._attached: WeakSet[nn.Module] = WeakSet()
        self._is_first, self._has_passed_over = True, False

    def attach(self, trainer: Arguments) -> None:
        game = trainer["game"]
        if self._is_first:
            self._check(game)
        elif not _trains_a_sender(game, trainer["optimizer"]):
            if not self._has_passed_over:
                print_notes(["later trainers that train no sender are left as they are"])
            self._has_passed_over = True
            if self._is_swept:
                trainer["callbacks"] = [*(trainer["callbacks"] or ()), PrintsAside()]
            return
        self._is_first = False
        # The caller's list may serve another trainer later.
        callbacks = [*(trainer["callbacks"] or ()), *self._add_noise(game)]
        trainer["game"] = self._pressed(game)
        trainer["callbacks"] = callbacks + self._loggers(trainer, callbacks)

    def _check(self, game: nn.Module) -> None:
        senders, own = senders_of(game), game_options()
        if not senders:
            name = type(game).__name__
            raise InputError(f"{name} has no `sender` and no population, so nothing can attach")
        if any(map(tap_of, senders)):
            raise InputError("the game has a NoisySender already: run it without games.attach")
        print_notes(
            f"--{name} went to the plugins. For the game's own --{name}, put it after --"
            for name in sorted(self.given & own.keys())
        )
        if self.options.out_dir:
            folder.start(self.options.out_dir, self.game, own | vars(self.options))

    def _add_noise(self, game: Any) -> list[Callback]:
        schedules: list[Callback] = []
        for index, sender in enumerate(senders_of(game)):
            if sender in self._attached:
                continue
            self._attached.add(noisy := self._noisy(sender, game))
            noisy.parts.is_announced |= index > 0
            if (population := population_of(game)) is not None:
                population[index] = noisy
            else:
                game.sender = noisy
            if self.options.noise_warmup:
                schedules.append(NoiseSchedule(noisy.channel, self.options.noise_warmup))  # type: ignore[arg-type]
        return schedules

    def _noisy(self, sender: nn.Module, game: nn.Module) -> NoisySender:
        options, parts, eos = self.options, parts_of(sender), self.options.noise_eos
        size = options.channel_vocab_size or parts.vocab_size
        if parts.logits_layer is None and (heard := recurrent_vocab_size(game)):
            # The sender tells nothing, but an error that made a 0 would cut its message short.
            size, eos = options.channel_vocab_size or heard, "protect" if eos == "auto" else eos
            if options.noise:
                print_notes(
                    [f"for this recurrent receiver, noise has {size} symbols and eos={eos}"]
                )
        return NoisySender(
            sender,
            CHANNELS[options.channel](size or game_options()["vocab_size"], options.noise),
            when=options.noise_when,
            eos=eos,
            in_eval=options.noise_in_eval,
        )

    def _pressed(self, game: nn.Module) -> nn.Module:
        options, name = self.options, self.options.topo_reference
        if isinstance(game, TopographicPressure):  # The game passed on an earlier trainer's.
            return game
        has_state = all(parts_of(sender).hidden_layer is not None for sender in senders_of(game))
        if not has_state and name in (None, "hidden", "hidden_detached"):
            if options.ct or name:
                raise InputError(
                    "the sender has no hidden state to compare messages with: give "
                    "--topo_reference meaning, input, or a layer such as sender.agent.fc1"
                )
            return game
        reference = _reference(game, name or "hidden")
        return TopographicPressure(game, options.ct, reference, meanings=options.meanings)

    def _loggers(self, trainer: Arguments, others: list[Callback]) -> list[Callback]:
        if trainer["validation_data"] is None or game_options()["validation_freq"] <= 0:
            print_notes(["the game doesn't validate, so its language is neither scored nor saved"])
            return []
        echo = not any(getattr(other, "as_json", False) for other in others)
        loggers: list[Callback] = [StockLogger(self.options.meanings, echo, self.folder)]
        if self.options.out_dir:
            loggers.append(FolderLog(self.options.out_dir))
        return loggers


def _trains_a_sender(game: nn.Module, optimizer: Any) -> bool:
    trained = {weight for group in optimizer.param_groups for weight in group["params"]}
    weights = (weight for sender in senders_of(game) for weight in sender.parameters())
    return any(weight in trained and weight.requires_grad for weight in weights)


def _reference(game: nn.Module, name: str) -> Any:
    if name in ("hidden", "hidden_detached", "meaning"):
        return name
    if name == "input":
        return nn.Identity()
    layers = {path.replace(".wrapped", "", 1): layer for path, layer in game.named_modules()}
    if not name or name not in layers:
        known = [path for path, layer in layers.items() if "sender" in path and _has_weights(layer)]
        raise InputError(
            f"--topo_reference {name}: choose hidden, hidden_detached, meaning, input, or a layer: "
            + ", ".join(known[:12])
        )
    return layers[name]


def _has_weights(layer: nn.Module) -> bool:
    return next(layer.parameters(recurse=False), None) is not None
