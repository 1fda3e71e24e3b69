"""What each piece of C saves: a whole update without it, against the same update with it.

    python benchmarks/kernels.py

convolution.py does the same for the convolution.
"""

import statistics
import time
from dataclasses import replace
from unittest.mock import patch

from updates import COMPARISONS, SYMBOLIC, build

TURNS = 9
WORK = COMPARISONS | {"lone": ("Symbolic input, one run", SYMBOLIC, 0)}
USED_BY = {  # A module of compolab.kernels, and updates that use it.
    "layers": ("symbolic", "my_game", "images"),
    "recurrent": ("reconstruction", "gru"),
    "softmax": ("symbolic",),
    "correlation": ("reconstruction",),
    "adam": ("symbolic", "lone"),
}


def seconds(trainer) -> float:
    start = time.process_time()
    trainer.train(1)
    return time.process_time() - start


def main() -> None:
    for module, names in USED_BY.items():
        for name in names:
            title, side, _ = WORK[name]
            trainer, ratios = build(replace(side, updates=50 if side.runs else 5))[0], []
            for _ in range(1 + TURNS):
                with patch(f"compolab.kernels.{module}.serves", return_value=False):
                    without = seconds(trainer)
                ratios.append(without / seconds(trainer))
            print(f"{module:<14}{title:<36}{statistics.median(ratios[1:]):5.2f}×", flush=True)


if __name__ == "__main__":
    main()
