"""An update's tensors are freed when it ends, and don't wait for Python's collector of cycles."""

import gc

import pytest
import torch

ONE, TWO = [{}], [{"random_seed": 1}, {"random_seed": 2}]


def tensors_in_cycles(work):
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        work()
        gc.collect()
        return sum(type(each) is torch.Tensor for each in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_a_tensor_in_a_cycle_is_found():
    def work():
        cycle = [torch.ones(1)]
        cycle.append(cycle)

    assert tensors_in_cycles(work) == 1


@pytest.mark.parametrize(
    ("setting", "flags", "members"),
    [
        ("symbolic", "--noise 0.1 --ct 0.1", TWO),
        ("linear", "--ct 0.1", ONE),
        ("recurrent", "--ct 0.1 --channel erasure --noise 0.1", TWO),
        ("referential_lstm", "--variable_length --estimator reinforce --loss short_messages", TWO),
    ],
)
def test_training_and_validation_leave_no_tensor_in_a_cycle(lab, setting, flags, members):
    trainer = lab.stack(setting, flags, members).trainer()
    trainer.train(1)
    assert tensors_in_cycles(lambda: trainer.train(1)) == 0
