"""From `--channel`, `--loss` and `--metric` to the plugins, and to the plugins' own flags."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, make_dataclass
from typing import Any

from compolab.errors import InputError, Parser
from compolab.plugins import Plugin, load_plugin, with_distinct_flags
from games.flags import flag, parse_flags
from games.kinds import names
from games.options import Options

NAMING_FLAGS = ("channel", "loss", "metric")
"""They decide what code runs, so their values never come from a stored run or sweep."""


@dataclass(frozen=True)
class Plugins:
    names: dict[str, Any]
    """The values of the `NAMING_FLAGS`."""
    channel: Plugin
    losses: list[Plugin]
    metrics: list[Plugin]

    @classmethod
    def load(cls, values: Mapping[str, Any], taken: Collection[str]) -> "Plugins":
        """The plugins that `values` names. Their flags get other names than those `taken`."""
        # Imported here, so that --help doesn't wait for torch.
        from channels import CHANNELS, Channel
        from compolab.metrics.summary import load_metrics
        from losses import LOSSES

        channel = load_plugin("channel", values["channel"], CHANNELS)
        if not (isinstance(channel.target, type) and issubclass(channel.target, Channel)):
            raise InputError(
                f"--channel {values['channel']} must be a subclass of channels.Channel"
            )
        losses = [load_plugin("loss", name, LOSSES) for name in values["loss"] or ()]
        metrics = load_metrics(values["metric"] or ())
        channel, *others = with_distinct_flags([channel, *losses, *metrics], taken)
        named = {name: values[name] for name in NAMING_FLAGS}
        return cls(named, channel, others[: len(losses)], others[len(losses) :])

    @property
    def all(self) -> list[Plugin]:
        return [self.channel, *self.losses, *self.metrics]

    def make_channel(self, options: Options, noise: Any, draws: Any = None) -> Any:
        """`noise` is a level, or a list with one for each run of a stack."""
        if options.noise_matrix:
            return self.channel.target.from_matrix(options.noise_matrix, noise, draws=draws)  # type: ignore[attr-defined]
        from channels import build_channel

        return build_channel(self.channel.bound(vars(options)), options.vocab_size, noise, draws)

    def add_flags(self, options: type[Options]) -> type[Options]:
        """A subclass of `options` that also has the plugins' flags."""
        added = [
            (name, each.kind, flag(each.default, each.kind, f"{plugin.name}'s {each.name}"))
            for plugin in self.all
            for name, each in plugin.flags.items()
        ]
        if not added:
            return options
        return make_dataclass(
            options.__name__,
            added,
            bases=(options,),
            namespace={"__doc__": "The plugins' own flags.", "WITHOUT_PLUGINS": options},
            frozen=True,
            kw_only=True,
        )


def plugins_of(options: type[Options], params: Sequence[str]) -> Plugins:
    """The plugins that the command line `params` names, or else its preset."""
    return Plugins.load(_named(options, params), dir(options))


def parse_all_flags(options: type[Options], prog: str, params: Sequence[str]) -> dict[str, Any]:
    """The flags that `params` gives, with those of its plugins."""
    named = _named(options, params)
    if any(named[name] != getattr(Options, name) for name in NAMING_FLAGS):
        options = plugins_of(options, params).add_flags(options)
    return parse_flags(options, prog, params)


def flag_names(options: type[Options], params: Sequence[str]) -> set[str]:
    return {field.name for field in fields(plugins_of(options, params).add_flags(options))}


def _named(options: type[Options], params: Sequence[str]) -> dict[str, Any]:
    parser = Parser(add_help=False)
    parser.add_argument("--preset")
    parser.set_defaults(**options.defaults(parser.parse_known_args(params)[0].preset))
    parser.add_argument("--channel")
    parser.add_argument("--loss", type=names)
    parser.add_argument("--metric", type=names)
    return vars(parser.parse_known_args(params)[0])
