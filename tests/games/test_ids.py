"""With a large vocabulary, messages without a gradient are ids. One-hots give the same numbers."""

import pytest
import torch

from games.runner import stack as stack_module

MEMBERS = [{"random_seed": 3, "ct": 0.5}, {"random_seed": 4}]


@pytest.mark.parametrize(
    ("setting", "flags"),
    [
        ("symbolic", "--estimator reinforce --loss uniform_symbols"),
        ("linear", "--variable_length"),
        ("linear", "--estimator reinforce --variable_length --length_cost 0.1"),
        ("recurrent", "--estimator reinforce --variable_length --eval_messages sample"),
        ("referential", "--estimator exact --max_len 1"),
        ("referential_lstm", "--estimator reinforce"),
    ],
)
def test_ids_give_the_losses_gradients_and_scores_of_one_hots(lab, monkeypatch, setting, flags):
    results, kinds = [], []
    for largest_one_hot in (70, 69):
        monkeypatch.setattr(stack_module, "MAX_ONE_HOT", largest_one_hot)
        stack = lab.stack(setting, f"--vocab_size 70 --batch_size 16 {flags}", MEMBERS)
        stack.game.receiver.register_forward_pre_hook(lambda _, got: kinds.append(got[0].dtype))
        stack.game(*next(iter(stack.batches.training(1))))[0].backward()
        trained = stack.game.means.take()
        with torch.no_grad():
            _, logs = stack.game.eval()(*next(iter(stack.batches.test())))
        gradients = [each.grad for each in stack.game.parameters()]
        results.append([trained, gradients, logs.message, stack.game.means.take()])
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4, equal_nan=True)
    half = len(kinds) // 2
    assert set(kinds[:half]) == {torch.float32} and kinds[-1] == torch.int64
    assert (kinds[half] == torch.int64) == ("reinforce" in flags)


@pytest.mark.slow
@pytest.mark.parametrize("channel", ["matrix", "permutation", "erasure", "deletion", "burst"])
def test_ids_pass_every_channel(lab, channel):
    flags = f"--vocab_size 100 --max_len 30 --estimator reinforce --noise 0.2 --channel {channel}"
    line = lab.train("linear", f"{flags} --n_values 30 --n_epochs 1 --updates_per_epoch 2").lines()[
        0
    ]
    low, high = (0.2, 1) if channel == "deletion" else (0.16, 0.24)  # A deletion shifts the rest.
    assert low < line["symbols_changed"] < high
