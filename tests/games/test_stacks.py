import pytest
import torch

from compolab.stacked.streams import BLOCK, Streams, generator
from games.runner import training
from games.runner.stack import Stack

MEMBERS = [
    {"random_seed": 3, "noise": 0.0, "ct": 0.0},
    {"random_seed": 4, "noise": 0.2, "ct": 0.0},
    {"random_seed": 4, "noise": 0.1, "ct": 0.5},
]


def test_a_run_draws_its_own_generators_numbers_whatever_the_shapes():
    streams = Streams([7, 8], torch.device("cpu"))
    streams.restart(3, "training")
    sizes = [5, BLOCK - 6, 3, 2 * BLOCK + 1, 9]
    peeked = streams.uniform("gumbel", (2, 5), peek=True)
    drawn = torch.cat([streams["gumbel"]((2, size)) for size in sizes], dim=1)
    expected = generator(8, "training/gumbel", 3).random(sum(sizes), dtype="float32")
    assert torch.equal(drawn[1], torch.from_numpy(expected))
    assert torch.equal(peeked, drawn[:, :5])


def test_seeds_streams_and_epochs_all_draw_differently():
    keys = [(s, name, e) for s in (0, 1) for name in ("gumbel", "channel") for e in (0, 1)]
    assert len({generator(*key).random() for key in keys}) == len(keys)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "flags"),
    [
        # Small steps, or rounding grows until it flips a pool's or an argmax's choice.
        ("images", "--batch_size 16 --tile 32 --lr 0.01"),
        ("symbolic", "--scramble_features --holdout 0.25 --topo_reference meaning"),
        ("symbolic", "--sender_layers separate --max_len 3"),
        ("symbolic", "--channel permutation --noise_start 0.1 --noise_warmup 20"),
        ("linear", "--weight_decay 0.01 --noise_cycle 9,5 --noise_kl 0.1"),
        ("recurrent", "--channel permutation --topo_reference hidden_detached"),
    ],
)
def test_the_first_50_updates_are_the_same_alone_and_in_a_stack(lab, setting, flags):
    # Gradient descent, because Adam turns a gradient that is only rounding into a full step.
    flags = f"--updates_per_epoch 50 --validation_freq 0 --optimizer sgd --lr 0.05 {flags}"

    def change(members):
        stack = lab.stack(setting, flags, members)
        before = {name: values.clone() for name, values in stack.game.state_dict().items()}
        stack.trainer().train(1)
        return {name: values - before[name] for name, values in stack.game.state_dict().items()}

    together = change(MEMBERS)
    assert max(values.abs().max() for values in together.values()) > 0.01
    for slot, member in enumerate(MEMBERS):
        for name, values in change([member]).items():
            torch.testing.assert_close(values[0], together[name][slot], atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize(
    ("setting", "flags"), [("linear", "--weight_decay 0"), ("referential", "")]
)
def test_adam_makes_no_steps_of_rounding_before_a_batch_norm(lab, setting, flags):
    stack = lab.stack(setting, f"{flags} --optimizer adam --validation_freq 0", MEMBERS)
    layer = stack.game.sender.hidden_layer[-2]
    weight, bias = layer.weight.clone(), layer.bias.clone()
    stack.trainer().train(1)
    assert torch.equal(layer.bias, bias) and not torch.equal(layer.weight, weight)


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["symbolic", "linear"])
def test_under_adam_a_stack_logs_what_each_run_logs_alone(lab, setting):
    flags = [
        "--n_epochs 1 --updates_per_epoch 50 --lr 0.001 "
        + " ".join(f"--{k} {v}" for k, v in member.items())
        for member in MEMBERS
    ]
    for slot, folder in enumerate(lab.train_many(setting, flags, "stack")):
        assert folder.config()["execution"]["stack"] == MEMBERS
        assert folder.lines()[0] == pytest.approx(
            lab.train(setting, flags[slot]).lines()[0], abs=1e-3
        )


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["images", "linear"])
def test_a_run_that_turns_nan_leaves_the_others_whole(lab, setting, engine, monkeypatch):
    class Poisoned(Stack):
        def __init__(self, *args):
            super().__init__(*args)
            next(self.game.parameters()).data[1] = torch.nan

    flags = [f"--engine {engine} --random_seed {seed} --ct 0.1 --noise 0.1" for seed in range(3)]
    healthy = lab.train_many(setting, flags, "healthy")
    monkeypatch.setattr(training, "Stack", Poisoned)
    with pytest.raises(SystemExit) as stop:
        lab.train_many(setting, flags, "sick")
    assert stop.value.code == 1
    sick = [type(folder)(lab.root / f"sick{slot}") for slot, folder in enumerate(healthy)]
    assert [folder.status()["state"] for folder in sick] == ["finished", "failed", "finished"]
    for slot in (0, 2):
        assert lab.results(sick[slot]) == lab.results(healthy[slot])


@pytest.mark.slow
def test_only_runs_that_differ_in_seed_noise_or_ct_share_a_stack(lab):
    flags = ["", "--random_seed 2 --noise 0.1 --ct 1", "--lr 0.5"]
    folders = lab.train_many("linear", flags, "run")
    assert [len(folder.config()["execution"]["stack"]) for folder in folders] == [2, 2, 1]


def test_interactions_keep_no_images_and_nothing_in_training(lab):
    stack = lab.stack("images", "--ct 0.1 --noise 0.1")
    batch = next(iter(stack.batches.training(1)))

    def bytes_per_row(logs):
        held = [*vars(logs).values(), *logs.aux.values(), *logs.aux_input.values()]
        return sum(x.nbytes for x in held if torch.is_tensor(x)) / 64

    assert bytes_per_row(stack.game(*batch)[1]) == 0
    assert 0 < bytes_per_row(stack.game.eval()(*batch)[1]) < 200
