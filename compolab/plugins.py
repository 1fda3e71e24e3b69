"""Finding the channel, loss or metric that a flag names: one of ours, or a user's `module:name`."""

import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from compolab.errors import InputError

GIVEN_BY_US = ("vocab_size", "noise", "draws")
"""A channel's own arguments. They never become flags."""


class Parameter(NamedTuple):
    name: str
    default: bool | int | float | str
    kind: type


@dataclass(frozen=True)
class Plugin:
    """A function or class. Each of its arguments with a number, text or bool default is a flag."""

    name: str
    """Without the module. Logs use it as a key."""
    target: Callable[..., Any]
    flags: dict[str, Parameter] = field(default_factory=dict)

    def bound(self, values: Mapping[str, Any]) -> Callable[..., Any]:
        """The function or class, with the `values` of its flags filled in."""
        arguments = {each.name: values.get(flag, each.default) for flag, each in self.flags.items()}
        return partial(self.target, **arguments) if arguments else self.target


def is_users(name: str) -> bool:
    """Loading such a name runs the user's code, so it may come from a flag, never from a file."""
    return ":" in name


def load_plugin(flag: str, name: str, ours: Mapping[str, Callable[..., Any]]) -> Plugin:
    """The plugin that `--flag name` asks for. Modules are also found in the current folder."""
    if not is_users(name):
        if name not in ours:
            raise InputError(f"--{flag} {name}: choose {', '.join(ours)}, or your own module:name")
        return Plugin(name, ours[name], _parameters(ours[name]))
    module, _, attribute = name.partition(":")
    if (
        not all(part.isidentifier() for part in (*module.split("."), attribute))
        or module[-3:] == ".py"
    ):
        raise InputError(f"--{flag} {name}: write module:name, such as mine:f for f in mine.py")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        target = getattr(import_module(module), attribute, None)
    except (ImportError, SyntaxError) as error:
        raise InputError(f"--{flag} {name}: can't import {module}: {error}") from None
    if not callable(target):
        raise InputError(f"--{flag} {name}: {module} has no function or class named {attribute}")
    return Plugin(attribute, target, _parameters(target))


def with_distinct_flags(plugins: Iterable[Plugin], taken: Collection[str]) -> list[Plugin]:
    """A flag is named after its argument. If that name is in use, it is `--PLUGIN_ARGUMENT`."""
    plugins = list(plugins)
    names = [plugin.name for plugin in plugins]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"two plugins are named {min(repeated)}: drop or rename one")
    wanted = [*taken, *(flag for plugin in plugins for flag in plugin.flags)]
    renamed = []
    for plugin in plugins:
        flags = {
            flag if wanted.count(flag) == 1 else f"{plugin.name.lower()}_{flag}": parameter
            for flag, parameter in plugin.flags.items()
        }
        if clash := [flag for flag in flags if flag in taken]:
            raise InputError(
                f"--{clash[0]} is a flag already: rename that argument of {plugin.name}"
            )
        renamed.append(replace(plugin, flags=flags))
    return renamed


def _parameters(target: Callable[..., Any]) -> dict[str, Parameter]:
    found = {}
    for name, argument in inspect.signature(target).parameters.items():
        if name not in GIVEN_BY_US and isinstance(argument.default, bool | int | float | str):
            kind = float if argument.annotation in (float, "float") else type(argument.default)
            found[name] = Parameter(name, kind(argument.default), kind)
    return found
