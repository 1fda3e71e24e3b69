"""Putting the channel, the losses and the metrics into the trainer of an unedited game."""

import sys
from argparse import Namespace
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from channels import NoiseSchedule, NoisySender, build_channel
from compolab.engine import Callback
from compolab.engine.egg_scripts import Arguments, game_options, recurrent_vocab_size
from compolab.engine.senders import parts_of
from compolab.engine.taps import agents_of, population_of
from compolab.errors import InputError, print_notes
from compolab.files.runs import RunFolder
from games.attached.folder import RunWriter
from games.attached.logger import AttachedLogger
from games.plugin_flags import Plugins
from losses import ExtraLosses, TopographicPressure
from losses.pressure import REFERENCES, has_hidden_state


@dataclass
class Attachment:
    """Attaches to the game's first trainer, and to each later one that trains a sender.

    So a game's own probes, such as new receivers for a frozen sender, stay as they are.

    Args:
        given: The names of the flags on the command line.
        swept: The folder of a sweep's run, if this is one.
        ending: Is closed when the game has ended.
    """

    game: str
    options: Namespace
    plugins: Plugins
    given: set[str]
    swept: Path | None
    ending: ExitStack
    _writers: list[Callback] = field(default_factory=list)
    _has_begun = _has_skipped = False

    def attach(self, trainer: Arguments) -> None:
        # A new list of callbacks, since the game may give its own to another trainer later.
        game, callbacks = trainer["game"], list(trainer["callbacks"] or ())
        if not self._has_begun:
            self._begin(game)
        elif not _trains_a_sender(game, trainer["optimizer"]):
            if not self._has_skipped:
                print_notes(["later trainers that train no sender are left as they are"])
            self._has_skipped = True
            if self.swept:
                trainer["callbacks"] = [*callbacks, PrintToStderr()]
            return
        callbacks += [RefuseFp16Resume(), *self._add_noise(game)]
        if not isinstance(game, ExtraLosses | TopographicPressure):  # Else an earlier trainer's.
            trainer["game"] = self._with_losses(game)
        if trainer["validation_data"] is None or game_options()["validation_freq"] <= 0:
            print_notes(["the game doesn't validate, so its language is neither scored nor saved"])
        else:
            callbacks.append(self._logger(callbacks))
        trainer["callbacks"] = callbacks + self._writers

    def _begin(self, game: nn.Module) -> None:
        self._has_begun, own, ours = True, game_options(), vars(self.options)
        if not agents_of(game):
            name = type(game).__name__
            raise InputError(f"{name} has no `sender` and no population, so nothing can attach")
        if any(isinstance(sender, NoisySender) for sender in agents_of(game)):
            raise InputError("the game has a NoisySender already: run it without games.attach")
        print_notes(
            f"--{name} went to the plugins. For the game's own --{name}, put it after --"
            for name in sorted(self.given & own.keys() & ours.keys())
        )
        if path := self.options.out_dir:
            options = {name: _as_json(value) for name, value in own.items()}
            config = {"game": self.game, "options": options | ours | {"out_dir": str(path)}}
            writer = RunWriter(RunFolder(path), config, has_seed="random_seed" in self.given)
            self.ending.enter_context(writer.writing())
            self._writers.append(writer)

    def _add_noise(self, game: Any) -> list[Callback]:
        """Give each sender a channel, and return the channels' schedules."""
        options, channels = self.options, []
        for index, sender in enumerate(agents_of(game)):
            if isinstance(sender, NoisySender):  # An earlier trainer's.
                continue
            size, eos = self._vocabulary_and_eos(sender, getattr(game, "receiver", None))
            channel = build_channel(self.plugins.channel.bound(vars(options)), size, options.noise)
            when, in_eval = options.noise_when, options.noise_in_eval
            noisy = NoisySender(sender, channel, when=when, eos=eos, in_eval=in_eval)
            noisy.parts.is_announced |= index > 0
            if population := population_of(game):
                population[index] = noisy
            else:
                game.sender = noisy
            channels.append(channel)
        return [NoiseSchedule(x, options.noise_warmup) for x in channels if options.noise_warmup]

    def _vocabulary_and_eos(self, sender: nn.Module, receiver: Any) -> tuple[int, Any]:
        parts, eos = parts_of(sender), self.options.noise_eos
        size, is_unknown = parts.vocab_size, parts.logits_layer is None
        if eos == "corrupt" or not (is_unknown or parts.appends):
            eos = "auto"
        if is_unknown and (heard := recurrent_vocab_size(receiver)):
            # A fixed code, or ids raised by 1, have no EOS. An error must not make one for them.
            if eos == "auto" and (size == heard - 1 or not list(sender.parameters())):
                eos = "protect"
            size = heard
        return self.options.channel_vocab_size or size or game_options()["vocab_size"], eos

    def _with_losses(self, game: nn.Module) -> nn.Module:
        options = self.options
        reference = _reference(game, options.topo_reference or "hidden")
        if losses := {each.name: each.bound(vars(options)) for each in self.plugins.losses}:
            game = ExtraLosses(game, losses, meanings=options.meanings)
        if reference not in ("hidden", "hidden_detached") or has_hidden_state(game):
            return TopographicPressure(game, options.ct, reference, meanings=options.meanings)
        if options.ct or options.topo_reference:
            raise InputError(
                "the sender has no hidden state to compare messages with: give "
                "--topo_reference meaning, input, or a layer such as sender.agent.fc1"
            )
        return game

    def _logger(self, others: list[Callback]) -> Callback:
        echo = not any(getattr(other, "as_json", False) for other in others)
        metrics = {each.name: each.bound(vars(self.options)) for each in self.plugins.metrics}
        path = self.swept or self.options.out_dir
        return AttachedLogger(self.options.meanings, echo, metrics, path and RunFolder(path))


class RefuseFp16Resume(Callback):
    def on_train_begin(self, trainer_instance: Any) -> None:
        if trainer_instance.start_epoch and game_options()["fp16"]:
            raise InputError(
                "EGG's checkpoints lack the loss scale of --fp16, so this run can't be resumed: "
                "train it from the start, or without --fp16"
            )


class PrintToStderr(Callback):
    """For a probe's trainer. A sweep would take the scores on its stdout for the game's."""

    def on_train_begin(self, trainer_instance: Any) -> None:
        self._redirection = ExitStack()
        self._redirection.enter_context(redirect_stdout(sys.stderr))

    def on_train_end(self) -> None:
        self._redirection.close()


def _as_json(value: Any) -> Any:
    return value if isinstance(value, int | float | str | None) else str(value)


def _trains_a_sender(game: nn.Module, optimizer: Any) -> bool:
    trained = {weight for group in optimizer.param_groups for weight in group["params"]}
    weights = (weight for sender in agents_of(game) for weight in sender.parameters())
    return any(weight in trained and weight.requires_grad for weight in weights)


def _reference(game: nn.Module, name: str) -> Any:
    """What `--topo_reference` names, as `TopographicPressure` takes it."""
    layers = {path.replace("wrapped.", ""): layer for path, layer in game.named_modules()}
    choices = layers | {"input": nn.Identity()} | {each: each for each in REFERENCES}
    if name not in choices:
        learned = [x for x in layers if "sender" in x and list(layers[x].parameters(recurse=False))]
        raise InputError(
            f"--topo_reference {name}: choose {', '.join(REFERENCES)}, input, or a layer: "
            + ", ".join(learned[:12])
        )
    return choices[name]
