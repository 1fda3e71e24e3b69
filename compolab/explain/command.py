"""`compolab explain RUN_OR_FILE`: print a language's dictionary."""

import sys
from collections.abc import Sequence

from compolab.errors import print_notes
from compolab.explain.options import parse
from compolab.files.writing import strict_json


def main(params: Sequence[str]) -> None:
    options = parse(params)
    # These load SciPy and Rich, which --help needn't wait for.
    from compolab.explain.build import answer
    from compolab.explain.display import print_dictionary

    result = answer(options)
    print_notes(result["notes"])
    if options.json or not sys.stdout.isatty():
        print(strict_json(result))
    else:
        for dictionary in result.get("groups", [result]):
            print_dictionary(dictionary)
