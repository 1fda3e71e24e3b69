"""Goes when `compolab` no longer imports it."""

from compolab.experiments.report.build import make_report as make_report
