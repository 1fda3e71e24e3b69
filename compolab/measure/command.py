"""`compolab measure FILE`: score the languages from any source."""

from collections.abc import Sequence

from compolab.measure.options import parse


def main(params: Sequence[str]) -> None:
    options, metrics = parse(params)
    # Each import waits for its turn, so that --help, a bad flag or a bad file is answered at once.
    from compolab.measure.report import make_report

    report = make_report(options, metrics)
    from compolab.files.writing import strict_json
    from compolab.measure.display import print_csv, print_report

    if options.json:
        print(strict_json(report))
    elif options.csv:
        print_csv(report)
    else:
        print_report(report)
