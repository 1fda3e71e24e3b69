"""The options that both games take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from compolab.errors import InputError
from games.shared.flags import (
    Presets,
    cycle,
    flag,
    matrix_file,
    parse_flags,
    positive,
    probability,
    share,
    weight,
    whole,
)

MAX_PRESSED_BATCH = 4096

PER_RUN = ("random_seed", "noise", "ct")
"""What the runs of one stack may differ in."""

INCIDENTAL = (
    "out_dir",
    "preset",
    "engine",
    "data_dir",
    "checkpoint_dir",
    "checkpoint_freq",
    "preemptable",
    "tensorboard",
    "tensorboard_dir",
    "distributed_port",
)
"""What changes no number, and so may change when a run is resumed."""

SPLIT = ("random_seed", "train_fraction", "holdout", "scramble_features")
"""What decides which objects a run trains on, and under which labels."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """Every field is a flag and holds a JSON value. A game's presets override these defaults."""

    PRESETS: ClassVar[Presets]

    preset: str = flag(
        "quick", ("quick", "paper", "compositional"), "a set of defaults, which any flag overrides"
    )
    out_dir: str | None = flag(None, str, "the run's folder; by default a new one under runs/")

    channel: str = flag("matrix", ("matrix", "permutation"), "the kind of noise")
    noise: float = flag(0.0, probability, "the noise level")
    noise_matrix: list[list[float]] | None = flag(
        None, matrix_file, "a file with your own matrix, a row per symbol sent; sets --noise 1"
    )
    noise_start: float = flag(0.0, probability, "the noise level during the warm-up")
    noise_warmup: int = flag(0, whole(0), "the length of the warm-up, in updates")
    noise_cycle: list[int] | None = flag(
        None, cycle, "ON,OFF: after the warm-up, alternate --noise and --noise_start; or none"
    )
    kl: float = flag(0.0, weight, "the weight of the KL to uniform symbols")
    noise_kl: float = flag(0.0, weight, "added to --kl, but not in the warm-up or a cycle's OFF")
    ct: float = flag(0.0, weight, "the strength of the topographic pressure")
    topo_reference: str = flag(
        "hidden", ("hidden", "hidden_detached", "meaning"), "what messages are compared with"
    )

    vocab_size: int = flag(10, whole(2, 1000), "the number of symbols")
    max_len: int | None = flag(None, whole(1, 100), "message length; by default one per attribute")
    temperature: float = flag(1.0, positive, "of the Gumbel-Softmax")
    straight_through: float = flag(1.0, probability, "the share of updates with one-hot symbols")
    eval_messages: str = flag("argmax", ("argmax", "sample"), "how evaluation chooses symbols")

    dataset: str = flag("grid", str, "a data set's name, or a path to your own")
    train_fraction: float = flag(0.9, probability, "the share of objects for training")
    holdout: float = flag(0.0, share, "the share of combinations kept for zero-shot accuracy")
    target_acc: float = flag(0.9, probability, "the acc_attr that updates_to_target waits for")

    random_seed: int | None = flag(None, whole(0, 2**63 - 1), "by default a random one")
    n_epochs: int = flag(100, whole(1), "the number of epochs in all")
    updates_per_epoch: int | None = flag(None, whole(1), "the length of an epoch")
    validation_freq: int = flag(1, whole(0), "validate every so many epochs, and after the last")
    batch_size: int = flag(64, whole(1, 16_384), "examples per update")
    optimizer: str = flag("adam", ("adam", "sgd", "adagrad"), "the optimiser")
    lr: float = flag(0.01, positive, "the learning rate")

    engine: str = flag("auto", ("auto", "egg", "builtin"), "which loop trains")
    threads: int = flag(1, whole(1, 1024), "CPU threads")
    no_cuda: bool = flag(False, None, "train on the CPU even if there is a GPU")
    fp16: bool = flag(False, None, "mixed precision (needs EGG)")
    update_freq: int = flag(1, whole(1), "batches per optimiser step (needs EGG)")
    checkpoint_dir: str | None = flag(None, str, "a folder for final.tar and EPOCH.tar checkpoints")
    checkpoint_freq: int = flag(0, whole(0), "write EPOCH.tar every so many epochs")
    load_from_checkpoint: str | None = flag(None, str, "start from this checkpoint, at its epoch")
    preemptable: bool = flag(False, None, "keep the run in --checkpoint_dir, by Slurm job")
    tensorboard: bool = flag(False, None, "log to TensorBoard too")
    tensorboard_dir: str = flag("runs/", str, "where TensorBoard's logs go")
    distributed_port: int = flag(18363, whole(0, 65535), "accepted for EGG's launchers, and unused")

    @classmethod
    def given(cls, prog: str, params: Sequence[str]) -> dict[str, Any]:
        return parse_flags(cls, cls.PRESETS, prog, params)

    @classmethod
    def resolve(cls, given: dict[str, Any]) -> Self:
        """Flags over the preset, and the preset over the defaults."""
        implied = {"noise": 1.0} if given.get("noise_matrix") else {}
        return cls(**{**cls.PRESETS[given.get("preset", "quick")], **implied, **given})

    def __post_init__(self) -> None:
        if self.noise_matrix and self.channel != "matrix":
            raise InputError("--noise_matrix needs --channel matrix")
        if self.noise_matrix and len(self.noise_matrix) != self.vocab_size:
            raise InputError(
                f"--noise_matrix has {len(self.noise_matrix)} rows, but --vocab_size is "
                f"{self.vocab_size}: make them equal"
            )
        if self.ct and self.batch_size > MAX_PRESSED_BATCH:
            raise InputError(
                f"--batch_size may be {MAX_PRESSED_BATCH} at most with --ct, which compares all "
                "pairs in a batch"
            )
        if self.checkpoint_dir is None and (self.preemptable or self.checkpoint_freq):
            flag = "--preemptable" if self.preemptable else "--checkpoint_freq"
            raise InputError(f"{flag} needs --checkpoint_dir")
