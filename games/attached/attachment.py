"""Putting the channel, the losses and the metrics into the trainer of an unedited game."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from weakref import WeakSet

from torch import nn

from channels import NoiseSchedule, NoisySender, build_channel
from compolab.engine import Callback
from compolab.engine.egg_scripts import Arguments, game_options, recurrent_vocab_size
from compolab.engine.senders import parts_of
from compolab.engine.taps import population_of, senders_of, tap_of
from compolab.errors import InputError, print_notes
from compolab.files.runs import RunFolder
from games.attached.folder import RunWriter
from games.attached.logger import AttachedLogger, PrintToStderr
from games.plugin_flags import Plugins
from losses import ExtraLosses, TopographicPressure


class Attachment:
    """Attaches to the game's first trainer, and to each later one that trains a sender.

    So a game's own probes, such as new receivers for a frozen sender, stay as they are.

    Args:
        given: The names of the flags on the command line.
        swept: The folder of a sweep's run, if this is one.
        ending: Is closed when the game has ended.
    """

    def __init__(
        self,
        game: str,
        options: Namespace,
        plugins: Plugins,
        given: set[str],
        swept: Path | None,
        ending: ExitStack,
    ) -> None:
        self.game, self.options, self.plugins, self.given = game, options, plugins, given
        path, self._is_swept, self._ending = swept or options.out_dir, swept is not None, ending
        self.folder = RunFolder(path) if path else None
        self._attached: WeakSet[nn.Module] = WeakSet()
        self._writers: list[Callback] = []
        self._is_first, self._has_skipped = True, False

    def attach(self, trainer: Arguments) -> None:
        game = trainer["game"]
        if self._is_first:
            self._begin(game)
        elif not _trains_a_sender(game, trainer["optimizer"]):
            if not self._has_skipped:
                print_notes(["later trainers that train no sender are left as they are"])
            self._has_skipped = True
            if self._is_swept:
                trainer["callbacks"] = [*(trainer["callbacks"] or ()), PrintToStderr()]
            return
        self._is_first = False
        # A new list, since the game may give its own to another trainer later.
        callbacks = [*(trainer["callbacks"] or ()), RefuseFp16Resume(), *self._add_noise(game)]
        if not isinstance(game, ExtraLosses | TopographicPressure):  # Else an earlier trainer's.
            trainer["game"] = self._with_pressure(self._with_losses(game))
        trainer["callbacks"] = [*callbacks, *self._loggers(trainer, callbacks), *self._writers]

    def _begin(self, game: nn.Module) -> None:
        senders, own, ours = senders_of(game), game_options(), vars(self.options)
        if not senders:
            name = type(game).__name__
            raise InputError(f"{name} has no `sender` and no population, so nothing can attach")
        if any(map(tap_of, senders)):
            raise InputError("the game has a NoisySender already: run it without games.attach")
        print_notes(
            f"--{name} went to the plugins. For the game's own --{name}, put it after --"
            for name in sorted(self.given & own.keys() & ours.keys())
        )
        if self.options.out_dir:
            options = {name: _as_json(value) for name, value in own.items()}
            options |= ours | {"out_dir": str(self.options.out_dir)}
            config, folder = {"game": self.game, "options": options}, RunFolder(ours["out_dir"])
            writer = RunWriter(folder, config, has_seed="random_seed" in self.given)
            self._ending.enter_context(writer.writing())
            self._writers.append(writer)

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
        size = parts.vocab_size
        if eos == "corrupt" or (parts.logits_layer is not None and parts.eos is None):
            eos = "auto"
        if parts.logits_layer is None and (heard := recurrent_vocab_size(game)):
            # A fixed code, or ids raised by 1, have no EOS. An error must not make one for them.
            if eos == "auto" and (size == heard - 1 or not list(sender.parameters())):
                eos = "protect"
            size = heard
        size = options.channel_vocab_size or size or game_options()["vocab_size"]
        channel = build_channel(self.plugins.channel.bound(vars(options)), size, options.noise)
        when, in_eval = options.noise_when, options.noise_in_eval
        return NoisySender(sender, channel, when=when, eos=eos, in_eval=in_eval)

    def _with_losses(self, game: nn.Module) -> nn.Module:
        losses = {each.name: each.bound(vars(self.options)) for each in self.plugins.losses}
        return ExtraLosses(game, losses, meanings=self.options.meanings) if losses else game

    def _with_pressure(self, game: nn.Module) -> nn.Module:
        options, name = self.options, self.options.topo_reference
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
        metrics = {each.name: each.bound(vars(self.options)) for each in self.plugins.metrics}
        return [AttachedLogger(self.options.meanings, echo, metrics, self.folder)]


class RefuseFp16Resume(Callback):
    def on_train_begin(self, trainer_instance: Any) -> None:
        if trainer_instance.start_epoch and game_options()["fp16"]:
            raise InputError(
                "EGG's checkpoints lack the loss scale of --fp16, so this run can't be resumed: "
                "train it from the start, or without --fp16"
            )


def _as_json(value: Any) -> Any:
    return value if isinstance(value, int | float | str | None) else str(value)


def _trains_a_sender(game: nn.Module, optimizer: Any) -> bool:
    trained = {weight for group in optimizer.param_groups for weight in group["params"]}
    weights = (weight for sender in senders_of(game) for weight in sender.parameters())
    return any(weight in trained and weight.requires_grad for weight in weights)


def _reference(game: nn.Module, name: str) -> Any:
    if name in ("hidden", "hidden_detached", "meaning"):
        return name
    if name == "input":
        return nn.Identity()
    layers = {path.replace("wrapped.", ""): layer for path, layer in game.named_modules()}
    if not name or name not in layers:
        known = [path for path, layer in layers.items() if "sender" in path and _has_weights(layer)]
        raise InputError(
            f"--topo_reference {name}: choose hidden, hidden_detached, meaning, input, or a layer: "
            + ", ".join(known[:12])
        )
    return layers[name]


def _has_weights(layer: nn.Module) -> bool:
    return next(layer.parameters(recurse=False), None) is not None
