"""Which senders play with which receivers. Needs no torch."""

from argparse import ArgumentTypeError
from contextlib import suppress
from pathlib import Path

from compolab.errors import InputError

ROLES = ("sender", "receiver")
NAMED = ("complete", "ring")

Graph = str | list[list[int]]
"""One of `NAMED`, or a list of [sender, receiver]."""


def graph_or_file(text: str) -> Graph:
    """The value of `--graph`. A run stores a file's edges, not its name."""
    if text in NAMED:
        return text
    if not Path(text).exists():
        raise ArgumentTypeError(f"must be complete, ring or a file of edges, not {text!r}")
    try:
        return read_edges(Path(text))
    except (InputError, OSError) as error:
        raise ArgumentTypeError(str(error)) from None


def read_edges(path: Path) -> list[list[int]]:
    """The distinct rows of a table of senders and receivers, sorted."""
    from compolab.tables import NoHeaderError, read_headerless, read_table  # It loads pandas.

    for names in ROLES, ("source", "target"):
        with suppress(NoHeaderError):
            table = read_table(path, names)
            break
    else:
        table, names = read_headerless(path, comments=True), ("0", "1")
    # NetworkX ends each line with the edge's attributes, {} if it has none.
    more = [
        x for x in table.columns if x in ("2", "3", "weight") and set(table.column(x)) != {"{}"}
    ]
    if more or len(table.columns) < 2:
        raise InputError(f"{path} must list a sender and a receiver on each line, with no weight")
    columns = []
    for name in names:
        numbers = table.parsed(name, _agent_number, "; a header must be sender,receiver")
        columns.append([int(numbers[cell][0]) for cell in table.column(name)])
    return [list(edge) for edge in sorted(set(zip(*columns, strict=True)))]


def _agent_number(cell: str) -> list[str]:
    with suppress(ValueError):
        if float(cell).is_integer():  # NumPy saves 1 as 1.000000000000000000e+00.
            return [str(int(float(cell)))]
    raise ValueError("it is not a whole number")


def edges_of(graph: Graph, n_senders: int, n_receivers: int) -> list[tuple[int, int]]:
    """The (sender, receiver) pairs that train together. Every agent must be in one."""
    if graph == "complete":
        return [(i, j) for i in range(n_senders) for j in range(n_receivers)]
    if graph == "ring":
        if n_senders != n_receivers:
            raise InputError("--graph ring needs equally many --senders and --receivers")
        return sorted({(i, (i + d) % n_senders) for i in range(n_senders) for d in (-1, 0, 1)})
    edges = [(int(edge[0]), int(edge[1])) for edge in graph]
    for side, (role, count) in enumerate(zip(ROLES, (n_senders, n_receivers), strict=True)):
        named, existing = {edge[side] for edge in edges}, set(range(count))
        if unknown := named - existing:
            raise InputError(
                f"--graph names {role} {max(unknown)}, but --{role}s {count} are numbered from 0 "
                f"to {count - 1}"
            )
        if idle := existing - named:
            raise InputError(
                f"--graph leaves {role} {min(idle)} out: give it a partner, or lower --{role}s"
            )
    return edges


def partners(edges: list[tuple[int, int]]) -> dict[int, int]:
    """One receiver for each sender: that of its own number if they play, or else its first."""
    preferred_last = sorted(edges, key=lambda edge: (edge[0] == edge[1], -edge[1]))
    return dict(sorted(dict(preferred_last).items()))
