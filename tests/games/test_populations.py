"""Populations: who plays, who learns, and what is logged and stored."""

import json
import runpy
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from callbacks import ReceiverReset
from compolab import cli
from compolab.errors import InputError
from compolab.experiments.report.figures import curves, populations
from compolab.experiments.report.study import read_study
from compolab.experiments.report.view import View
from compolab.files.runs import RunFolder
from compolab.metrics import topsim
from games import load_run, transmit
from games.graph import edges_of, read_edges
from games.runner.population.game import draw_pairs
from games.runner.population.stack import PopulationStack

THREE = "--senders 3 --receivers 3"
SMALL = "--hidden_size 8 --embed_dim 4 --n_values 4 --max_len 2 --updates_per_epoch 5"
EXAMPLE = Path(__file__).parents[2] / "examples" / "my_game.py"
CLOCK_GAME = runpy.run_path(str(EXAMPLE), run_name="my_game")["GAME"]


def population(lab, flags):
    run = lab.run("linear", f"{SMALL} {flags}")
    return PopulationStack(run, [run.member])


def update(stack):
    stack.played(*next(iter(stack.batches.training(1))))
    stack.optimizer.step()
    stack.optimizer.zero_grad()


def agents(checkpoint):
    """All that each agent is, by its name: weights, buffers and the optimiser's state."""
    return {
        f"{role}.{i}": [
            x.numpy().tobytes()
            for x in (
                *(values[i] for values in checkpoint["agents"][role].values()),
                *checkpoint["optimizer"].get(f"{role}.{i}", {}).values(),
            )
        ]
        for role, count in zip(("sender", "receiver"), checkpoint["population"], strict=True)
        for i in range(count)
    }


def stored(folder):
    return torch.load(folder.path / "checkpoint.pt", weights_only=True)


def everything(folder):
    files = [path for path in folder.path.iterdir() if path.suffix in (".csv", ".jsonl")]
    return {path.name: path.read_bytes() for path in files} | agents(stored(folder))


def test_no_agent_plays_twice_and_every_edge_is_drawn():
    rng, graph = np.random.default_rng(0), np.array([[1, 1, 0], [0, 1, 0], [0, 1, 1]], bool)
    draws = [draw_pairs(graph, rng) for _ in range(200)]
    assert all(len(set(side)) == 3 for pairs in draws for side in pairs)
    drawn = {(i, j) for pairs in draws for i, j in pairs.T if graph[i, j]}
    assert drawn == set(map(tuple, np.argwhere(graph)))
    counts = Counter(tuple(draw_pairs(np.ones((3, 3)), rng)[1]) for _ in range(1200))
    assert len(counts) == 6 and all(abs(count - 200) < 50 for count in counts.values())


def test_a_ring_joins_neighbours():
    assert [j for i, j in edges_of("ring", 5, 5) if i == 0] == [0, 1, 4]


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 0\n1 1\n",
        "\ufeffSender;Receiver\r\n1;1\r\n0;1\r\n\r\n1;0\r\n1;0\r\n",
        "receiver,sender\n1,0\n0,1\n1,1\n",
        ",source,target\n0,0,1\n1,1,0\n2,1,1\n",
        "# from NetworkX\n0 1 {}\n1 0 {}\n1 1 {}\n",
        "0.0e+00 1.0e+00\n1.0e+00 0.0e+00\n1.0e+00 1.0e+00\n",
    ],
)
def test_edge_lists_as_they_are_saved(tmp_path, text):
    (path := tmp_path / "edges.txt").write_bytes(text.encode())
    assert read_edges(path) == [[0, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("flags", "edges", "words"),
    [
        ("", "0 0\n1 1\n2 1", "leaves receiver 2 out"),
        ("", "1 1\n2 2\n3 3", "names sender 3"),
        ("", "0 0\n1 1\n2 2\n2 -1", "names receiver -1"),
        ("", "0 0 0.5\n1 1 1\n2 2 1", "no weight"),
        ("", "0 0\n1 x\n2 2", "line 2"),
        ("--partition", "0 1\n1 0\n2 2", "no such pair"),
        ("--senders 257", None, "1 to 256"),
        ("--senders 4 --graph ring", None, "equally many"),
        ("--graph rign", None, "complete, ring or a file"),
        ("--slowest 0", None, "above 0"),
        ("--turnover 5 --receiver_reset 5", None, "--turnover needs"),
    ],
)
def test_refusals(lab, refused, flags, edges, words):
    if edges:
        (lab.root / "edges.txt").write_text(edges)
        flags += f" --graph {lab.root / 'edges.txt'}"
    assert words in refused(lab.train, "linear", f"{THREE} {flags}")


@pytest.mark.slow
def test_pairs_that_never_mix_learn_as_a_lone_pair_does(lab):
    (lab.root / "edges.txt").write_text("0 0\n1 1\n")
    flags = f"{SMALL} --noise 0.1 --ct 0.1 --weight_decay 0.01 --optimizer sgd"
    lone = lab.train("linear", flags)
    pairs = lab.train("linear", f"{flags} --senders 2 --receivers 2 --graph {lab.root}/edges.txt")
    first, second = (load_run(pairs.path, sender=i).game.state_dict() for i in (0, 1))
    torch.testing.assert_close(first, load_run(lone.path).game.state_dict(), atol=1e-4, rtol=0)
    assert not torch.allclose(first["sender.embedding"], second["sender.embedding"], atol=0.1)
    assert pairs.config()["options"]["graph"] == [[0, 0], [1, 1]]


def test_an_agent_that_sits_out_does_not_move(lab):
    stack = population(lab, "--senders 3 --receivers 2 --slowest 0.2 --weight_decay 0.1")
    n_moves = Counter()
    for _ in range(12):
        before = agents(stack.checkpoint(0, 0))
        update(stack)
        after = agents(checkpoint := stack.checkpoint(0, 0))
        n_moves.update(name for name in before if before[name] != after[name])
    assert n_moves == {name: int(x["step"]) for name, x in checkpoint["optimizer"].items()}
    assert 0 < sum(n_moves.values()) < 12 * 4


@pytest.mark.parametrize("partition", [True, False])
def test_partitioning_shields_a_receiver_from_other_senders(lab, partition):
    def after_three_updates(change):
        stack = population(lab, f"{THREE} --partition {partition}")
        with torch.no_grad():
            stack.population.agents["sender"].parameters[2].mul_(change)
        stack.population.speeds["sender"][:] = 0
        for _ in range(3):
            update(stack)
        return agents(stack.checkpoint(0, 0))

    plain, changed = after_three_updates(1), after_three_updates(-3)
    moved = {name for name in plain if plain[name] != changed[name]}
    assert (moved == {"sender.2", "receiver.2"}) == partition


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        ("--turnover 3", {"sender.0": 7, "receiver.0": 4, "sender.1": 1}),
        ("--receiver_reset 4", {"receiver.0": 6, "receiver.1": 2}),
        (
            "--generation_updates 6 --receiver_updates 1 --imitation_updates 2",
            {"sender.0": 3, "receiver.0": 4},
        ),
    ],
)
def test_the_oldest_is_replaced_and_a_resumed_run_is_the_same(lab, flags, steps):
    flags = f"{SMALL} {THREE} --noise 0.1 --holdout 0.1 {flags}"
    whole = lab.train("linear", flags)
    made = {name: int(state["step"]) for name, state in stored(whole)["optimizer"].items()}
    assert made == dict.fromkeys(agents(stored(whole)), 10) | steps
    lab.train("linear", f"{flags} --n_epochs 1", "resumed")
    assert everything(lab.train("linear", flags, "resumed")) == everything(whole)


@pytest.mark.slow
def test_a_new_sender_imitates_the_one_it_replaces(lab):
    run = lab.run("symbolic", f"{THREE} --generation_updates 200 --imitation_updates 30 --lr 0.01")
    stack = PopulationStack(run, [run.member])
    trainer, inputs = stack.trainer(), next(iter(stack.batches.language())).sender_input
    (turnover,) = (each for each in trainer.callbacks if hasattr(each, "oldest"))
    turnover.on_train_begin(trainer)
    stack.population.agents["sender"].kept["logits_layer.0.weight"].mul_(100)  # Sure of its words.

    def words():
        stack.population.seat(np.tile(np.arange(3), (2, 1, 1)))
        return stack.game.sender(inputs[:1].expand(3, -1, -1)).symbols.argmax(-1)

    old = words()
    turnover.before_update(2, 0)
    same = (words()[1] == old).float().mean((1, 2))
    assert same[1] > 0.8 > 0.5 > max(same[0], same[2])


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["symbolic", "referential"])
def test_a_population_is_the_same_alone_and_in_a_stack(lab, setting):
    flags = "--senders 2 --receivers 3 --slowest 0.5 --turnover 4 --n_epochs 1 --optimizer sgd"
    alone = lab.train(setting, f"{flags} --noise 0.2")
    others = [f"{flags} --random_seed 2", f"{flags} --noise 0.2"]
    stacked = lab.train_many(setting, others, "stacked")[1]
    assert len(stacked.config()["execution"]["stack"]) == 2
    torch.testing.assert_close(stored(stacked)["agents"], stored(alone)["agents"])
    assert stacked.lines()[0] == pytest.approx(alone.lines()[0], abs=1e-3)


@pytest.mark.slow
def test_logs_and_files_keep_the_languages_apart(lab, refused, capsys):
    flags = "--senders 4 --receivers 4 --graph ring --n_epochs 1 --lr 0.01 --updates_per_epoch 20"
    folder = lab.train("symbolic", f"{flags} --metric homonymy")
    line, details = folder.lines()[-1], folder.population()
    runs = [[load_run(folder.path, sender=i, receiver=j) for j in range(4)] for i in range(4)]
    meanings = np.indices([len(x) for x in runs[0][0].attributes.values()]).reshape(2, -1).T
    said = np.array([row[0].describe(meanings) for row in runs])
    names = [
        dict(zip(runs[0][0].attributes, x, strict=True))
        for x in (
            [values[k] for values, k in zip(runs[0][0].attributes.values(), meaning, strict=True)]
            for meaning in meanings
        )
    ]
    right = np.array(
        [[np.equal(run.read(said[i]), names).mean() for run in row] for i, row in enumerate(runs)]
    )
    strangers = np.roll(np.eye(4, dtype=bool), 2, axis=1)
    np.testing.assert_allclose(details["by_pair"]["acc"], right)
    assert line["acc"] == pytest.approx(right[~strangers].mean())
    assert line["strangers_acc"] == pytest.approx(right[strangers].mean())
    same = [(said[i] == said[j]).all(1).mean() for i in range(4) for j in range(i)]
    assert line["agreement"] == pytest.approx(np.mean(same))
    each = [topsim(*folder.language(folder.sender_file(i)).trials()) for i in range(4)]
    assert [line[f"topsim_sender_{i}"] for i in range(4)] == pytest.approx(each)
    assert line["topsim"] == pytest.approx(np.mean(each))
    assert line["homonymy"] == pytest.approx(np.mean(details["by_sender"]["homonymy"]))
    assert list(runs[2][0].language["message"]) == list(map(tuple, said[2]))

    assert "language_sender_0.csv" in refused(cli.main, ["measure", str(folder.path)])
    assert "--sender 0" in refused(transmit.main, [str(folder.path)])
    with pytest.raises(InputError, match="no receiver 4"):
        load_run(folder.path, receiver=4)
    flags = f"--load_from_checkpoint {folder.path / 'checkpoint.pt'}"
    assert "--senders 4 --receivers 4" in refused(lab.train, "symbolic", flags)
    transmit.main([str(folder.path), "--sender", "3", "--updates", "2", "--every", "2"])
    assert json.loads(capsys.readouterr().out.splitlines()[0])["sender"] == 3


@pytest.mark.slow
def test_a_game_of_plain_modules(tmp_path, engine):
    def train(name, n_epochs):
        flags = f"--senders 2 --receivers 2 --partition --noise 0.1 --ct 0.1 --engine {engine}"
        flags += f" --random_seed 1 --updates_per_epoch 4 --turnover 5 --n_epochs {n_epochs}"
        CLOCK_GAME.main([*flags.split(), "--no_cuda", "--out_dir", str(tmp_path / name)])
        return RunFolder(tmp_path / name)

    whole, _ = train("whole", 2), train("resumed", 1)
    assert everything(train("resumed", 2)) == everything(whole)
    assert whole.lines()[-1]["strangers_acc"] is None
    assert [int(x["step"]) for x in stored(whole)["optimizer"].values()] == [3, 8, 8, 8]
    first, second = (load_run(whole.path, CLOCK_GAME, sender=i).sender.state_dict() for i in (0, 1))
    assert not any(torch.equal(first[name], second[name]) for name in first)


def sharing_a_layer(options, setup):
    game = CLOCK_GAME.build(options, setup)
    game.receiver.shared = game.sender.hidden_layer
    return game


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"build": sharing_a_layer}, "weights of their own"),
        ({"optimizer": lambda _, weights: torch.optim.SGD(weights[1:])}, "all the parameters"),
        ({"callbacks": lambda *_: [ReceiverReset(5)]}, "--turnover"),
    ],
)
def test_a_game_that_cannot_be_a_population_is_refused(tmp_path, refused, change, words):
    params = ["--pairs", "2", "--out_dir", str(tmp_path)]
    assert words in refused(replace(CLOCK_GAME, **change).main, params)


@pytest.mark.slow
def test_a_report_draws_who_understands_whom(lab):
    folder = lab.train("linear", f"{SMALL} --pairs 4 --graph ring")
    view = View(read_study(folder.path))
    (image,) = populations.understanding(view).axes[0].images
    np.testing.assert_allclose(image.get_array(), folder.population()["by_pair"]["acc_attr"])
    (curve,) = curves.learning(view, view.finished, ["agreement"]).axes[0].lines
    assert list(curve.get_ydata()) == pytest.approx([x["agreement"] for x in folder.lines()])
    assert "topsim_sender_0" not in view.study.metrics
