"""Goes when `compolab` no longer imports it."""

from compolab.experiments.report.study import load_results as load_results
