"""The callbacks inside EGG's trainer, and what EGG's loggers get from them."""

import json
import sys
from collections import Counter

import pytest
import torch
from scipy.stats import entropy

from callbacks import CompositionalityLogger, JsonLog, ProgressDisplay
from channels import MatrixNoise, NoiseSchedule, NoisySender
from compolab import metrics
from compolab.errors import InputError
from losses import TopographicPressure


def lines_of(text):
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


@pytest.fixture
def scores(egg_games, ids):
    """What the metrics make of the game's language now."""

    def of(game, eos=0):
        output = getattr(game.sender, "wrapped", game.sender).eval()(egg_games.inputs)
        messages = ids(output[0] if isinstance(output, tuple) else output)
        return {
            "topsim": metrics.topsim(egg_games.meanings, messages, eos=eos),
            "posdis": metrics.posdis(egg_games.meanings, messages, eos),
            "bosdis": metrics.bosdis(egg_games.meanings, messages, eos),
            "entropy": metrics.message_entropy(messages, eos),
        }

    return of


@pytest.mark.parametrize("max_len", [1, 3])
@pytest.mark.slow
def test_a_console_logger_listed_first_prints_the_scores_of_what_was_sent(
    egg, egg_games, scores, kind, max_len, capsys
):
    game = egg_games.game(kind, max_len=max_len)
    game.sender = NoisySender(game.sender, MatrixNoise(egg_games.vocab_size, 0.5), in_eval=True)
    egg_games.trainer(game, [egg.ConsoleLogger(as_json=True), CompositionalityLogger()]).train(1)
    line = json.loads(capsys.readouterr().out)
    expected = scores(game, eos=None if kind.startswith("symbol") else 0)
    assert {name: line[name] for name in expected} == pytest.approx(expected, nan_ok=True)


@pytest.mark.slow
def test_tensorboard_gets_the_scores(egg, egg_games, scores, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from torch.utils.tensorboard import SummaryWriter

    game = TopographicPressure(egg_games.game("gru_gs"), 0.1)
    board = egg.TensorboardLogger(SummaryWriter(tmp_path))
    egg_games.trainer(game, [board, CompositionalityLogger()]).train(2)
    events = EventAccumulator(str(tmp_path)).Reload()
    for name, score in scores(game).items():
        _, last = events.Scalars(f"test/{name}")
        assert (last.step, last.value) == (2, pytest.approx(score))
    assert len(events.Scalars("train/topo_pearson")) == 2


def test_wandb_gets_the_scores_in_the_validations_own_step(egg, egg_games, scores, monkeypatch):
    steps = [{}]

    def log(values, commit):
        steps[-1] |= values
        steps.extend([{}] * commit)

    wandb = sys.modules["egg.core.callbacks"].wandb
    logger = sys.modules["egg.core.callbacks"].WandbLogger({}, mode="disabled")
    monkeypatch.setattr(wandb, "log", log)
    game = TopographicPressure(egg_games.game("gru_gs"), 0.1)
    egg_games.trainer(game, [logger, CompositionalityLogger()]).train(1)
    wandb.finish()
    (step,) = [step for step in steps if "topsim" in step]
    assert step["epoch"] == 1 and "validation_loss" in step and -1 <= step["topo_pearson"] <= 1
    assert {name: step[name] for name in scores(game)} == pytest.approx(scores(game))


def test_eggs_progress_table_shows_the_scores_in_the_validations_rows(egg, egg_games, scores):
    game, bar = egg_games.game("gru_gs"), egg.ProgressBarLogger(2)
    egg_games.trainer(game, [bar, CompositionalityLogger()]).train(2)
    columns = {column.header: list(column.cells) for column in bar.progress.info_table.columns}
    assert columns["Phase"] == ["train", "test"] * 2
    for name, value in scores(game).items():
        assert columns[name][::2] == ["", ""] and columns[name][3] == f"{value:4.3f}"


def test_what_is_undefined_keeps_its_key_and_is_null_in_our_log(egg, egg_games, tmp_path, capsys):
    game = egg_games.game("gru_gs", straight_through=True)
    game.sender.hidden_to_output.bias.data[0] = 1000  # Every message is empty.
    stopper = egg.EarlyStopperAccuracy(0.5, field_name="topsim")
    log = JsonLog(tmp_path / "new/log", echo=False)
    trainer = egg_games.trainer(
        TopographicPressure(game, 1), [stopper, log, CompositionalityLogger()]
    )
    trainer.train(2)
    game.sender.hidden_to_output.bias.data[0] = -1000
    trainer.train(1)
    undefined, _, defined = lines_of(log.path.read_text())
    assert list(undefined) == list(defined) == list(lines_of(capsys.readouterr().out)[0])
    first, _, last = (logs.aux for _, logs in stopper.validation_stats)
    assert list(first) == list(last) and undefined["entropy"] == 0
    for name in ("topsim", "posdis", "topo_pearson"):
        assert undefined[name] is None and first[name].mean().isnan() and defined[name] is not None


def test_the_entropy_of_length_is_logged_where_lengths_can_differ(egg_games, kind, ids, capsys):
    egg_games.trainer(game := egg_games.game(kind, max_len=4), [CompositionalityLogger()], 1).train(
        1
    )
    (line,) = lines_of(capsys.readouterr().out)
    if kind.startswith("symbol"):
        assert "length_entropy" not in line
        return
    messages = ids(game.eval()(*egg_games.batch(1))[1].message).tolist()
    lengths = Counter(message.index(0) for message in messages)
    assert line["length_entropy"] == pytest.approx(entropy(list(lengths.values()), base=2))


@pytest.mark.parametrize(
    ("callbacks", "n_lines"),
    [
        (lambda: [CompositionalityLogger()], 2),
        (lambda: [CompositionalityLogger(echo=False)], 0),
        (lambda: [JsonLog(), CompositionalityLogger()], 2),
        (lambda: [JsonLog(echo=False), CompositionalityLogger()], 2),
    ],
)
def test_each_validation_prints_one_line(egg_games, capsys, callbacks, n_lines):
    egg_games.trainer(egg_games.game("symbol_gs"), callbacks()).train(2)
    lines = lines_of(capsys.readouterr().out)
    assert [line["epoch"] for line in lines] == [1, 2][:n_lines]
    assert all({"mode", "loss", "acc", "topsim"} <= set(line) for line in lines)


def test_two_games_in_one_process_share_nothing(egg, egg_games, scores, capsys):
    games = [egg_games.game("gru_gs", max_len=3), egg_games.game("symbol_reinforce")]
    trainers = [egg_games.trainer(game, (CompositionalityLogger(),)) for game in games]
    egg.init(params=["--no_cuda", "--vocab_size=2", "--max_len=9"])
    for game, trainer, eos in zip(games, trainers, (0, None), strict=True):
        trainer.train(1)
        (line,) = lines_of(capsys.readouterr().out)
        assert line["bosdis"] == pytest.approx(scores(game, eos)["bosdis"])


def test_the_logger_alone_stores_the_message_sent_and_leaves_the_batch_alone(egg_games):
    game, aux_input = egg_games.game("symbol_reinforce"), {"mine": torch.zeros(9)}
    game.sender = NoisySender(game.sender, MatrixNoise(egg_games.vocab_size, 1.0))
    trainer = egg_games.trainer(game, [CompositionalityLogger()])
    trainer.train_data = [(*egg_games.batch(1), None, aux_input)] * 2
    trainer.train(1)
    _, logs = trainer.train_epoch()
    assert (logs.aux_input["sent_message"] != logs.message).all() and len(logs.message) == 18
    assert list(aux_input) == ["mine"]


def test_the_logger_needs_validation_data(egg_games):
    trainer = egg_games.trainer(egg_games.game("symbol_gs"), [CompositionalityLogger()])
    trainer.validation_data = None
    with pytest.raises(InputError, match="validation_data"):
        trainer.train(1)


def test_the_schedule_turns_the_noise_on_in_mid_epoch(egg_games):
    game = egg_games.game("symbol_reinforce")
    game.sender = NoisySender(game.sender, channel := MatrixNoise(egg_games.vocab_size, 1.0))
    trainer = egg_games.trainer(game, [NoiseSchedule(channel, warmup=4), CompositionalityLogger()])
    trainer.train(1)
    _, logs = trainer.train_epoch()
    flipped = logs.aux_input["sent_message"] != logs.message
    assert flipped.view(3, -1).float().mean(1).tolist() == [0, 1, 1]


class Endless(torch.utils.data.IterableDataset):
    """Its loader has a `__len__`, which raises."""

    def __init__(self, batch):
        self.batch = batch

    def __iter__(self):
        yield self.batch


@pytest.mark.parametrize("sized", [True, False])
@pytest.mark.slow
def test_progress_goes_to_the_terminal_on_stderr(egg_games, scores, capsys, monkeypatch, sized):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    game = egg_games.game("gru_gs")
    trainer = egg_games.trainer(game, [ProgressDisplay(2), CompositionalityLogger(echo=False)])
    if not sized:
        trainer.train_data = torch.utils.data.DataLoader(
            Endless(egg_games.batch()), batch_size=None
        )
    trainer.train(2)
    out, err = capsys.readouterr()
    assert not out and "epoch 2/2" in err and f"{scores(game)['topsim']:.3f}" in err


def test_rows_gathered_from_other_processes_get_no_partial_message_sent(egg, egg_games):
    game = egg_games.game("symbol_reinforce")
    game.sender = NoisySender(game.sender, MatrixNoise(egg_games.vocab_size, 0.1))
    (logger := CompositionalityLogger()).on_train_begin(egg_games.trainer(game))
    loss, own = game(*egg_games.batch())
    gathered = egg.Interaction.from_iterable([own, own])
    for logs in (own, gathered):
        logger.on_batch_end(logs, loss, 0)
    assert "sent_message" in own.aux_input and not gathered.aux_input
