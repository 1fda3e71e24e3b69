"""`compolab measure FILE`: score the languages from any source."""

from collections.abc import Sequence

from compolab.files.writing import strict_json
from compolab.measure.options import parse


def main(params: Sequence[str]) -> None:
    options, metrics = parse(params)
    # These load Rich and the readers, which --help needn't wait for.
    from compolab.measure.display import print_csv, print_report
    from compolab.measure.scores import make_report

    report = make_report(options, metrics)
    if options.json:
        print(strict_json(report))
    else:
        (print_csv if options.csv else print_report)(report)
