"""The flags that games share, a class for each group in `--help`. Needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from compolab.errors import InputError
from games.flags import Presets, flag
from games.graph import Graph, edges_of, graph_or_file
from games.kinds import cycle, matrix_file, names, positive, probability, share, weight, whole

MAX_PRESSED_BATCH = 4096
MAX_EXACT_MESSAGES = 10_000
MAX_AGENTS = 256  # Of each role. A validation plays every sender with every receiver.
REINFORCE_BONUS = 0.05


@dataclass(frozen=True, kw_only=True)
class PluginFlags:
    """Noise, pressure, and other losses and metrics."""

    channel: str = flag(
        "matrix",
        str,
        "matrix, permutation, erasure, deletion, insertion, burst, or your own module:name",
        metavar="NAME",
    )
    noise: float = flag(0.0, probability, "the noise level", per_run=True)
    noise_matrix: list[list[float]] | None = flag(
        None, matrix_file, "your own matrix, a row per symbol sent; sets --noise 1", metavar="FILE"
    )
    noise_start: float = flag(0.0, probability, "the noise level during the warm-up")
    noise_warmup: int = flag(0, whole(0), "the length of the warm-up", metavar="UPDATES")
    noise_cycle: list[int] | None = flag(
        None,
        cycle,
        "after the warm-up, alternate --noise and --noise_start; or none",
        metavar="ON,OFF",
    )
    noise_eos: str = flag(
        "corrupt", ("corrupt", "protect"), "whether noise can add or remove a message's EOS"
    )
    ct: float = flag(0.0, weight, "the strength of the topographic pressure", per_run=True)
    topo_reference: str = flag(
        "hidden", ("hidden", "hidden_detached", "meaning"), "what messages are compared with"
    )
    loss: list[str] | None = flag(
        None, names, "more losses: ours, or your own module:name", metavar="NAME,..."
    )
    metric: list[str] | None = flag(
        None, names, "more metrics: ours, or your own module:name", metavar="NAME,..."
    )


@dataclass(frozen=True, kw_only=True)
class HoldoutFlags:
    """What is held out of training, for zero-shot accuracy."""

    holdout: float = flag(
        0.0, share, "this share of the combinations of two attributes", split=True
    )
    holdout_attributes: str | None = flag(
        None, str, "those two attributes; by default the first two", metavar="A,B", split=True
    )
    holdout_combinations: str | None = flag(
        None, str, "these combinations", metavar="A=x+B=y,...", split=True
    )
    holdout_value: str | None = flag(
        None, str, "all meanings with this value but one", metavar="A=x,...", split=True
    )

    @property
    def holds_out(self) -> bool:
        return bool(self.holdout or self.holdout_combinations or self.holdout_value)


@dataclass(frozen=True, kw_only=True)
class GenerationFlags:
    """Receiver resets and iterated learning."""

    receiver_reset: int = flag(0, whole(0), "a new receiver every N updates; 0 for never")
    generation_updates: int = flag(0, whole(0), "iterated learning: two new agents every N updates")
    imitation_pairs: int = flag(100, whole(2, 16_384), "how many messages a new sender imitates")
    imitation_updates: int = flag(100, whole(0), "the updates for imitation, beside the game's own")
    imitation_batch: int = flag(16, whole(2, 16_384), "the batch size for imitation")
    receiver_updates: int = flag(
        100, whole(0), "the first updates of a generation, in which the sender is frozen"
    )


@dataclass(frozen=True, kw_only=True)
class PopulationFlags:
    """Populations."""

    pairs: int = flag(1, whole(1, MAX_AGENTS), "sets both --senders and --receivers, as for sweeps")
    senders: int = flag(1, whole(1, MAX_AGENTS), "the number of senders")
    receivers: int = flag(1, whole(1, MAX_AGENTS), "the number of receivers")
    graph: Graph = flag(
        "complete",
        graph_or_file,
        "who plays with whom: a file with a sender and a receiver on each line; complete; or ring",
        metavar="FILE",
    )
    slowest: float = flag(
        1.0, probability, "each agent learns from its own share of updates, between P and 1"
    )
    partition: bool = flag(False, bool, "a receiver learns only from the sender of its own number")
    turnover: int = flag(0, whole(0), "replace the oldest agent every N updates; 0 for never")

    @property
    def is_population(self) -> bool:
        return self.senders * self.receivers > 1 or self.slowest < 1 or self.turnover > 0

    @property
    def edges(self) -> list[tuple[int, int]]:
        return edges_of(self.graph, self.senders, self.receivers)

    def check_population(self) -> None:
        edges = set(self.edges)
        if not self.slowest:
            raise InputError("--slowest must be above 0, or no agent would learn")
        if self.partition and (lone := [j for j in range(self.receivers) if (j, j) not in edges]):
            raise InputError(
                f"--partition teaches receiver {lone[0]} by sender {lone[0]}, and --senders or "
                "--graph has no such pair"
            )


@dataclass(frozen=True, kw_only=True)
class TrainingFlags:
    """Training."""

    preset: str = flag("default", str, "a set of defaults; any flag overrides it", incidental=True)
    random_seed: int | None = flag(
        None, whole(0, 2**63 - 1), "by default a random one", per_run=True, split=True
    )
    vocab_size: int = flag(10, whole(2, 1000), "the number of symbols")
    max_len: int | None = flag(None, whole(1, 100), "message length; by default one per attribute")
    train_fraction: float = flag(0.9, probability, "the share of objects for training", split=True)
    power_law: float = flag(
        0.0, weight, "draw the k-th meaning in proportion to 1 / k^EXPONENT", metavar="EXPONENT"
    )
    n_epochs: int = flag(100, whole(1), "the number of epochs in all")
    updates_per_epoch: int | None = flag(None, whole(1), "the length of an epoch")
    min_epoch: int = flag(
        1, whole(1), "without --updates_per_epoch, the shortest epoch", metavar="UPDATES"
    )
    validation_freq: int = flag(1, whole(0), "validate every N epochs, and after the last")
    batch_size: int = flag(64, whole(1, 16_384), "examples per update")
    optimizer: str = flag("adam", ("adam", "sgd", "adagrad"), "the optimiser")
    lr: float = flag(0.01, positive, "the learning rate")
    target_acc: float = flag(0.9, probability, "the accuracy that updates_to_target waits for")


@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    """Folders and logs."""

    out_dir: str | None = flag(
        None, str, "the run's folder; by default new, in runs/", metavar="DIR", incidental=True
    )
    checkpoint_dir: str | None = flag(
        None, str, "where final.tar and EPOCH.tar go", metavar="DIR", incidental=True
    )
    checkpoint_freq: int = flag(0, whole(0), "write EPOCH.tar every N epochs", incidental=True)
    load_from_checkpoint: str | None = flag(
        None, str, "start from this checkpoint, at its epoch", metavar="FILE"
    )
    preemptable: bool = flag(
        False, bool, "keep the run in --checkpoint_dir, by Slurm job", incidental=True
    )
    accept_changes: bool = flag(
        False, bool, "go on after a harmless edit of the data or the source", incidental=True
    )
    tensorboard: bool = flag(False, bool, "log to TensorBoard too", incidental=True)
    tensorboard_dir: str = flag("runs/", str, "where those logs go", metavar="DIR", incidental=True)
    wandb: bool = flag(False, bool, "log to Weights & Biases too", incidental=True)


@dataclass(frozen=True, kw_only=True)
class MachineFlags:
    """The machine."""

    engine: str = flag(
        "auto", ("auto", "egg", "builtin"), "the training loop: EGG's or our own", incidental=True
    )
    threads: int = flag(1, whole(1, 1024), "CPU threads")
    no_cuda: bool = flag(False, bool, "train on the CPU even if there is a GPU")
    fp16: bool = flag(False, bool, "mixed precision (needs EGG)")
    update_freq: int = flag(1, whole(1), "batches per optimiser step (needs EGG)")


@dataclass(frozen=True, kw_only=True)
class Options(
    PluginFlags,
    GenerationFlags,
    PopulationFlags,
    HoldoutFlags,
    TrainingFlags,
    OutputFlags,
    MachineFlags,
):
    """The flags that work on any EGG game. A game subclasses this to add its own."""

    PRESETS: ClassVar[Presets] = {"default": {}}
    """Named sets of values that replace the fields' defaults. The first is the default."""
    RESOLVED: ClassVar[tuple[str, ...]] = ()
    """Which of `dataset` and `kernel` a resumed run compares by resolved value, not by text."""

    @classmethod
    def defaults(cls, preset: str | None = None) -> dict[str, Any]:
        """Every option's value under a preset."""
        preset = preset or next(iter(cls.PRESETS))
        values = {field.name: field.default for field in fields(cls)}
        return {**values, **cls.PRESETS.get(preset, {}), "preset": preset}

    @classmethod
    def resolve(cls, given: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Self:
        """The flags `given`, over `defaults`, which by default are their preset's."""
        defaults = cls.defaults(given.get("preset")) if defaults is None else defaults
        return cls(**{**defaults, **cls.implied(given), **given})

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults that the flags `given` change."""
        sizes = dict.fromkeys(("senders", "receivers"), given["pairs"]) if "pairs" in given else {}
        return sizes | ({"noise": 1.0} if given.get("noise_matrix") else {})

    @classmethod
    def with_role(cls, role: str) -> list[str]:
        """The names of the flags that are "per_run", "incidental" or part of the "split"."""
        return sorted(each.name for each in fields(cls) if getattr(each.metadata["flag"], role))

    def values_with_role(self, role: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.with_role(role)}

    def __post_init__(self) -> None:
        self.check_population()
        if self.is_population and (self.fp16 or self.update_freq > 1):
            raise InputError("a population takes neither --fp16 nor --update_freq: drop them")
        if self.turnover and (self.receiver_reset or self.generation_updates):
            raise InputError("--turnover needs --receiver_reset 0 and --generation_updates 0")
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
        if self.holdout_attributes and not self.holdout:
            raise InputError("--holdout_attributes needs --holdout, the share to hold out")
        if self.receiver_reset and self.generation_updates:
            raise InputError(
                "--receiver_reset needs --generation_updates 0: each generation has a new receiver"
            )
        if 0 < self.generation_updates <= self.receiver_updates:
            raise InputError(
                f"--generation_updates must exceed --receiver_updates ({self.receiver_updates}), "
                "or no new sender would ever play"
            )
        if self.checkpoint_dir is None and (self.preemptable or self.checkpoint_freq):
            needy = "--preemptable" if self.preemptable else "--checkpoint_freq"
            raise InputError(f"{needy} needs --checkpoint_dir")


@dataclass(frozen=True, kw_only=True)
class SenderOptions(Options):
    """Messages. These flags need a `games.Game`, whose sender has an estimator."""

    estimator: str = flag(
        "gumbel", ("gumbel", "reinforce", "exact"), "how the sender gets its gradient"
    )
    temperature: float = flag(1.0, positive, "the Gumbel-Softmax temperature")
    straight_through: float = flag(1.0, probability, "the share of updates with one-hot symbols")
    entropy_bonus: float | None = flag(
        None, weight, "the reward for the sender's entropy; 0.05 with REINFORCE, and else 0"
    )
    eval_messages: str = flag("argmax", ("argmax", "sample"), "how evaluation chooses symbols")
    variable_length: bool = flag(False, bool, "symbol 0 ends a message")
    length_cost: float = flag(0.0, weight, "with --variable_length, the loss for each symbol")
    kl: float = flag(0.0, weight, "the weight of the KL term, which keeps all symbols in use")
    kl_start: float = flag(0.0, weight, "the KL's weight at the first update")
    kl_updates: int = flag(
        0, whole(0), "how long the weight takes from --kl_start to --kl", metavar="UPDATES"
    )
    noise_kl: float = flag(0.0, weight, "added to --kl while the channel is at --noise")

    @classmethod
    def resolve(cls, given: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Self:
        defaults = dict(cls.defaults(given.get("preset")) if defaults is None else defaults)
        estimator = given.get("estimator", defaults["estimator"])
        # A preset's bonus is tuned for the preset's estimator.
        if defaults["entropy_bonus"] is None or estimator != defaults["estimator"]:
            defaults["entropy_bonus"] = REINFORCE_BONUS if estimator == "reinforce" else 0.0
        return super().resolve(given, defaults)

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        constant_kl = "kl" in given and not given.keys() & {"kl_start", "kl_updates"}
        return super().implied(given) | ({"kl_start": 0.0, "kl_updates": 0} if constant_kl else {})

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.length_cost and not self.variable_length:
            raise InputError("--length_cost needs --variable_length")
        if self.estimator == "reinforce" and self.batch_size < 2:
            raise InputError("--estimator reinforce needs --batch_size 2 or more for its baseline")
        if (
            self.estimator == "exact"
            and self.vocab_size ** (self.max_len or 0) > MAX_EXACT_MESSAGES
        ):
            raise InputError(
                f"--estimator exact takes up to {MAX_EXACT_MESSAGES:,} messages, and these are "
                f"{self.vocab_size}^{self.max_len}: lower --vocab_size or --max_len, or use "
                "--estimator gumbel"
            )
