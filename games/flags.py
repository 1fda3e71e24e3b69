"""Turning a dataclass into a command line. Needs no torch."""

from argparse import SUPPRESS
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any

from compolab.errors import Parser
from games.kinds import PLAIN_KINDS, switch

Presets = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Flag:
    kind: Callable[[str], Any] | Sequence[str]
    help: str
    metavar: str | None
    per_run: bool
    incidental: bool
    split: bool


def flag(
    default: Any,
    kind: Callable[[str], Any] | Sequence[str],
    help: str,
    *,
    metavar: str | None = None,
    per_run: bool = False,
    incidental: bool = False,
    split: bool = False,
) -> Any:
    """A field of a game's options that is also a flag. Its value must be JSON.

    Args:
        kind: `int`, `float`, `str`, `bool` for a switch, a tuple of choices, or a function that
            parses the text.
        metavar: The value's name in `--help`.
        per_run: The runs of one stack may differ in it.
        incidental: It changes no number, and so may change when a run is resumed.
        split: It decides which objects a run trains on, or under which labels.
    """
    parse = PLAIN_KINDS.get(kind, kind) if callable(kind) else kind
    declared = Flag(parse, help, metavar, per_run, incidental, split)
    return field(default=default, metadata={"flag": declared})


def declared_flags(options: type) -> dict[type, dict[str, Flag]]:
    """The flags of a dataclass, by the class that declares them, the most particular first."""
    groups: dict[type, dict[str, Flag]] = {}
    for owner in options.__mro__:
        taken = {name for group in groups.values() for name in group}
        own = vars(owner).get("__annotations__", {}).keys() - taken
        every = fields(owner) if own else ()
        if group := {f.name: f.metadata["flag"] for f in every if f.name in own and f.metadata}:
            groups[owner] = group
    return groups


def parse_flags(options: Any, prog: str, params: Sequence[str]) -> dict[str, Any]:
    """The flags that `params` gives, and no others."""
    return vars(_parser(options, prog).parse_args(params))


@lru_cache(8)  # Each run of a stack has a command line.
def _parser(options: Any, prog: str) -> Parser:
    game = vars(options).get("WITHOUT_PLUGINS", options)
    parser = Parser(
        prog=prog,
        usage="%(prog)s [--FLAG VALUE]...",
        description=game.__doc__,
        argument_default=SUPPRESS,
    )
    presets = {name: options.defaults(name) for name in options.PRESETS}
    for owner, flags in declared_flags(options).items():
        title = "This game" if owner is game else (owner.__doc__ or "").split(".")[0]
        group = parser.add_argument_group(title)
        for name, declared in flags.items():
            kind = tuple(presets) if name == "preset" else declared.kind
            how: dict[str, Any] = {"choices": kind}
            if callable(kind):
                how = {"type": kind, "metavar": declared.metavar or getattr(kind, "metavar", "X")}
            if kind is switch:
                how |= {"nargs": "?", "const": True}
            shown = _defaults_shown({preset: values[name] for preset, values in presets.items()})
            help = declared.help + ("" if name == "preset" else shown)
            group.add_argument(f"--{name}", help=help.replace("%", "%%"), **how)
    return parser


def _defaults_shown(by_preset: Mapping[str, Any]) -> str:
    """The default preset's value, then those of the presets that differ from it."""
    (_, usual), *others = by_preset.items()
    differing = [f"{name}: {_spelled(value)}" for name, value in others if value != usual]
    if not differing and (usual is None or usual is False):
        return ""
    return f" ({'; '.join([_spelled(usual), *differing])})"


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return value if isinstance(value, str) else str(value).lower()
