"""The games in plain torch modules, one run at a time: what `updates.py` compares against."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from compolab.engine import Interaction

VOCAB, WIDTH = 5, 64


class PlainImageGame(nn.Module):
    """The noise paper's networks and loss, at noise 0.1, for 4 × 4 meanings."""

    def __init__(self, seen: str) -> None:
        """The sender has `seen` "pixels", a frozen encoder's "features", or "one-hots"."""
        super().__init__()
        self.vision = seen == "pixels" and nn.Sequential(
            *(nn.Conv2d(3, 8, 3), nn.ELU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(8, 8, 3), nn.ELU(), nn.MaxPool2d(2)),
            nn.Flatten(),
        )
        n_inputs = {"pixels": 1568, "one-hots": 8}.get(seen)
        first = [nn.Linear(n_inputs, WIDTH), nn.ELU()] if n_inputs else []
        self.sender = nn.Sequential(
            *first, nn.Linear(WIDTH, WIDTH), nn.ELU(), nn.Linear(WIDTH, 2 * VOCAB)
        )
        self.present, self.absent = nn.Linear(2 * VOCAB, WIDTH), nn.Linear(2 * VOCAB, WIDTH)
        self.receiver = nn.Sequential(
            *(nn.ELU(), nn.Linear(WIDTH, WIDTH), nn.ELU(), nn.Linear(WIDTH, WIDTH), nn.ELU()),
            nn.Linear(WIDTH, 8),
        )
        self.noise = torch.full((VOCAB, VOCAB), 0.1 / (VOCAB - 1)).fill_diagonal_(0.9)

    def forward(self, x: Tensor, labels: Tensor, *_: None) -> tuple[Tensor, Interaction]:
        if self.vision:
            x = self.vision((x.permute(0, 3, 1, 2).contiguous() / 255 - 0.5) * 4)
        log_p = self.sender(x).view(-1, 2, VOCAB).log_softmax(-1)
        noisy = (log_p.exp() @ self.noise).log()
        message = F.gumbel_softmax(noisy, hard=bool(torch.rand(()) < 0.5)).flatten(1)
        guesses = self.receiver(self.present(message) + self.absent(1 - message))
        cross_entropy = 2 * F.cross_entropy(guesses.view(-1, 4), labels.flatten())
        return cross_entropy - 0.01 * 2 * log_p.mean(), Interaction.empty()


class PlainReconstructionGame(nn.Module):
    """Algorithm 1 with the linear listener, at ct 0.1, for X(50, 2) and M(10, 4)."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(100, WIDTH), nn.BatchNorm1d(WIDTH))
        self.embedding, self.cell = nn.Embedding(10, 32), nn.LSTMCell(32, WIDTH)
        self.output, self.listener = nn.Linear(WIDTH, 10), nn.Linear(40, 100)

    def forward(self, x: Tensor, labels: Tensor, *_: None) -> tuple[Tensor, Interaction]:
        first = hidden = cell = self.encoder(x)
        ids, symbols = torch.zeros(len(x), dtype=torch.long), []
        for _step in range(4):
            hidden, cell = self.cell(self.embedding(ids), (hidden, cell))
            symbols.append(F.gumbel_softmax(self.output(hidden), hard=True))
            ids = symbols[-1].argmax(-1)
        message = torch.cat(symbols, dim=1)
        cross_entropy = F.cross_entropy(self.listener(message).view(-1, 50), labels.flatten())
        left, right = torch.triu_indices(len(x), len(x), 1)
        units = F.normalize(first), F.normalize(message)
        rho = torch.corrcoef(torch.stack([1 - (u @ u.T)[left, right] for u in units]))[0, 1]
        return cross_entropy + 0.1 * (1 - rho), Interaction.empty()


class PlainEstimator(nn.Module):
    """Straight-through Gumbel-Softmax from torch's own generator."""

    def noise(self, shape: tuple[int, ...]) -> Tensor:
        return -torch.empty(shape).exponential_().log()

    def sample(self, logits: Tensor, noise: Tensor | None = None) -> Tensor:
        if noise is None:
            return F.gumbel_softmax(logits, hard=True)
        soft = (logits + noise).softmax(-1)
        return F.one_hot(soft.argmax(-1), soft.shape[-1]) + soft - soft.detach()


class PlainOwnGame(nn.Module):
    """The agents of a user's game, with nothing of ours left in their update."""

    def __init__(self, game: nn.Module) -> None:
        super().__init__()
        self.sender, self.receiver = game.sender, game.receiver
        self.sender.estimator = PlainEstimator()

    def forward(self, x: Tensor, labels: Tensor, *_: None) -> tuple[Tensor, Interaction]:
        guesses = self.receiver(self.sender(x)).view(labels.numel(), -1)
        return F.cross_entropy(guesses, labels.flatten()), Interaction.empty()


class Chooser(nn.Module):
    """Scores the candidates (B, C, 16) against the state of an LSTM that has read the message."""

    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(WIDTH, 16)

    def forward(self, state: Tensor, candidates: Tensor, _aux_input: None) -> Tensor:
        return (candidates @ self.query(state).unsqueeze(-1)).squeeze(-1)


class Perceiver(nn.Sequential):
    def forward(self, x: Tensor, _aux_input: None = None) -> Tensor:
        return super().forward(x)


def egg_referential_game() -> nn.Module:
    """EGG's own LSTM agents and REINFORCE game, for X(8, 2) and M(10, 4), logging the least."""
    from egg import core

    def loss(
        _input: Tensor, _message: Tensor, _candidates: Tensor, logits: Tensor, labels: Tensor, _aux
    ) -> tuple[Tensor, dict[str, Tensor]]:
        right = logits.argmax(-1) == labels
        return F.cross_entropy(logits, labels, reduction="none"), {"acc": right.float()}

    sizes = {"vocab_size": 10, "embed_dim": 32, "hidden_size": WIDTH, "cell": "lstm"}
    perceiver = Perceiver(nn.Linear(16, WIDTH), nn.BatchNorm1d(WIDTH))
    return core.SenderReceiverRnnReinforce(
        core.RnnSenderReinforce(perceiver, max_len=4, **sizes),
        core.RnnReceiverDeterministic(Chooser(), **sizes),
        loss,
        sender_entropy_coeff=0.1,
        train_logging_strategy=core.LoggingStrategy.minimal(),
    )
