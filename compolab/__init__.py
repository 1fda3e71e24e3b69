"""Metrics, data sets, sweeps and reports. docs/python.md describes these names.

They load on first use, so importing this loads neither torch nor pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from compolab.errors import InputError, SweepError
    from compolab.experiments.report.build import make_report as report
    from compolab.experiments.report.study import load_results
    from compolab.experiments.sweep.python_api import sweep
    from compolab.explain.build import explain

__version__ = "0.2.0"
__all__ = ["InputError", "SweepError", "explain", "load_results", "report", "sweep"]

_HOMES = {
    "InputError": ("errors", "InputError"),
    "SweepError": ("errors", "SweepError"),
    "explain": ("explain.build", "explain"),
    "load_results": ("experiments.report.study", "load_results"),
    "report": ("experiments.report.build", "make_report"),
    "sweep": ("experiments.sweep.python_api", "sweep"),
}

# `explain` is a package too, and its first import would bind the name to it. So that is done here.
import_module("compolab.explain")
globals().pop("explain", None)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'compolab' has no attribute {name!r}")
    module, attribute = _HOMES[name]
    return getattr(import_module(f"compolab.{module}"), attribute)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
