"""Receiver resets and iterated learning, as flags of our games."""

import pytest
import torch

from callbacks import iterated

ITERATED = "--generation_updates 7 --receiver_updates 4 --imitation_updates 3 --imitation_pairs 80"


@pytest.mark.slow
@pytest.mark.parametrize("method", ["--receiver_reset 7", ITERATED])
@pytest.mark.parametrize("setting", ["symbolic", "referential"])
def test_a_stack_resumes_exactly_at_any_point_of_a_generation(lab, engine, setting, method):
    # Epochs end 3, 6, 2 and 5 updates into a generation, with the sender frozen or not.
    common = f"{method} --engine {engine} --noise 0.1 --updates_per_epoch 3 --validation_freq 0"
    flags = [f"{common} --random_seed {seed} --n_epochs" for seed in (1, 2)]
    for n_epochs in (3, 4, 7, 8):
        parts = lab.train_many(setting, [f"{each} {n_epochs}" for each in flags], "parts")
    whole = lab.train_many(setting, [f"{each} 8" for each in flags], "whole")
    for resumed, unstopped in zip(parts, whole, strict=True):
        assert lab.results(resumed)["weights"] == lab.results(unstopped)["weights"]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["--receiver_reset 7", ITERATED])
def test_a_run_is_the_same_alone_and_in_a_stack(lab, method):
    flags = f"{method} --estimator reinforce --optimizer sgd --lr 0.05 --validation_freq 0"

    def weights(*seeds):
        stack = lab.stack("referential", flags, [{"random_seed": seed} for seed in seeds])
        stack.trainer().train(2)
        return {name: values[-1] for name, values in stack.game.state_dict().items()}

    torch.testing.assert_close(weights(2), weights(1, 2), atol=1e-4, rtol=1e-3)


@pytest.mark.slow
def test_imitation_never_sees_a_test_object_or_a_held_out_one(lab, monkeypatch):
    def spy(sender, sender_input, messages, aux_input):
        seen.append(sender_input.unflatten(-1, (2, 8)).argmax(-1) @ torch.tensor([8, 1]))
        return loss(sender, sender_input, messages, aux_input)

    seen, loss = [], iterated.imitation_loss
    monkeypatch.setattr(iterated, "imitation_loss", spy)
    flags = f"{ITERATED} --holdout 0.25 --imitation_batch 200"
    stack = lab.stack("referential", flags, [{"random_seed": 1}, {"random_seed": 2}])
    stack.trainer().train(2)
    for taught, train in zip(
        torch.cat(seen, dim=1), stack.batches.training_objects.pool, strict=True
    ):
        assert len(taught.unique()) > 30 and torch.isin(taught, train).all()


def test_a_run_that_ends_on_an_untrained_receiver_says_so(lab, capsys):
    lab.train("linear", "--receiver_reset 19")
    assert "ends 1 updates after its last new receiver" in capsys.readouterr().err
