"""The optimisers that `--optimizer` names."""

from torch import nn, optim

from compolab.kernels.adam import Adam
from games.options import Options

ELEMENTWISE = ("adadelta", "adagrad", "adam", "adamax", "adamw", "nadam", "radam", "rmsprop", "sgd")
"""These treat each weight alone, so the runs of a stack stay apart."""


def make_optimizer(
    options: Options, parameters: list[nn.Parameter], weight_decay: float = 0.0
) -> optim.Optimizer:
    if options.optimizer == "adam":
        return Adam(parameters, options.lr, weight_decay)
    kind = optim.SGD if options.optimizer == "sgd" else optim.Adagrad
    return kind(parameters, options.lr, weight_decay=weight_decay)
