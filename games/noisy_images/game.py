"""The image game's data and loss (Kuciński et al. 2021, appendix C.1)."""

import torch
from torch import Tensor, nn

from compolab.datasets.catalog import symbolic_world
from compolab.errors import InputError
from games.noisy_images.agents import Receiver, make_sender
from games.noisy_images.options import NoisyImageOptions
from games.parts.data import Data
from games.parts.estimators import Message
from games.parts.game import Game
from games.parts.loading import image_data
from games.parts.optimizers import make_optimizer
from games.parts.pretraining import PretrainedData
from games.parts.setup import Setup
from games.parts.tasks import NameAttributes
from games.spec import GameSpec
from losses import kl_to_uniform


class NoisyImageGame(Game):
    def __init__(self, options: NoisyImageOptions, setup: Setup) -> None:
        agents = make_sender(options, setup), Receiver(setup, options.receiver_layers)
        super().__init__(*agents, setup.task.loss)
        self.l2, self.squared = options.l2, options.l2_norm == "squared"

    def objective(self, task_loss: Tensor, message: Message) -> Tensor:
        """The paper's loss for each run and example, (R, B):

            Σ_features cross-entropy + kl Σ_positions KL(uniform ‖ p) + l2 (‖sender‖² + ‖receiver‖²)

        `task_loss` (R, B) is the first term. p is the softmax of `message.logits` (R, B, L, V),
        before the channel. The estimator adds the entropy bonus, which the paper doesn't have.
        """
        loss = task_loss.add(kl_to_uniform(message.logits).sum(-1), alpha=self.kl)
        if self.squared and self.training:
            return loss  # `optimizer` applies the L2 term as weight decay, which is faster.
        sender, receiver = _norm(self.sender), _norm(self.receiver)
        return loss + self.l2 * (sender**2 + receiver**2 if self.squared else sender + receiver)


def _norm(agent: nn.Module) -> Tensor:
    """The L2 norm of all the weights that the agent learns: (R, 1)."""
    weights = torch.cat([values.flatten(1) for values in agent.parameters()], dim=1)
    return weights.square().sum(1, keepdim=True).sqrt()


def optimizer(options: NoisyImageOptions, weights: list[nn.Parameter]) -> torch.optim.Optimizer:
    """The gradient of l2 w² is 2 l2 w, which is a weight decay of 2 l2."""
    weight_decay = 2 * options.l2 if options.l2_norm == "squared" else 0.0
    return make_optimizer(options, weights, weight_decay)


def data(options: NoisyImageOptions) -> Data:
    if options.dataset != "symbolic":
        return _images(options)
    return Data(
        symbolic_world(options.features),
        one_class=options.encoding == "class",
        scrambled=options.scramble_features,
        trains_on_all=True,
    )


def _images(options: NoisyImageOptions) -> Data:
    images, needed = image_data(options), options.min_vision_acc
    if needed and isinstance(images, PretrainedData) and images.vision_acc < needed:
        raise InputError(
            f"the pretrained vision classifies only {images.vision_acc:.0%} of these images "
            f"correctly, and --min_vision_acc is {needed}: raise --vision_updates from "
            f"{options.vision_updates}, or use --vision timm:resnet18.a1_in1k"
        )
    return images


GAME = GameSpec(
    NoisyImageOptions,
    data,
    NoisyImageGame,
    task=lambda options: NameAttributes(summed=True),
    optimizer=optimizer,
    stack_size=lambda data: 8 if data.shows_pixels else 100,
    name="games.noisy_images",
)
