"""`compolab data`: prepare a data set and draw a contact sheet."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from compolab.datasets import NAMED_SETS
from compolab.errors import InputError, Parser
from compolab.files.writing import replacing

if TYPE_CHECKING:
    from compolab.datasets.images import ImageSet

_SHOWN_VALUES = 10


def main(params: Sequence[str]) -> None:
    parser = Parser(
        prog="compolab data", description="Prepare a data set's cache and draw a contact sheet."
    )
    parser.add_argument(
        "dataset",
        metavar="NAME",
        help=f"{', '.join(NAMED_SETS)}, or the path of an npz or h5 file, or of a CSV of "
        "images or its folder",
    )
    parser.add_argument(
        "--features",
        type=lambda text: [name.strip() for name in text.split(",")],
        metavar="A,B",
        help="the factors to describe, with commas between",
    )
    parser.add_argument(
        "--data_dir",
        type=Path,
        metavar="DIR",
        help="where the files of shapes3d, obverter or a CSV lie",
    )
    parser.add_argument(
        "--images_per_combination",
        type=int,
        metavar="N",
        help="of colour and shape (default: all of obverter's, 1000 for rendered_obverter)",
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="the sheet (default: NAME_contact_sheet.png)"
    )
    options = parser.parse_args(params)
    if options.out and (options.out.suffix.lower() != ".png" or options.out.is_dir()):
        raise InputError(f"--out {options.out} must name a .png file")

    # These load torch, which --help and a bad flag needn't wait for.
    from compolab.datasets.catalog import open_images
    from compolab.datasets.contact_sheet import contact_sheet

    data = open_images(
        options.dataset, options.features, options.data_dir, options.images_per_combination
    )
    stem = re.sub(r"\W+", "_", data.world.name.removeprefix("file:"))
    out = options.out or Path(f"{stem}_contact_sheet.png")
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as scratch:
        contact_sheet(data).save(scratch, "PNG")
    print(*_summary(data), f"Contact sheet: {out}", sep="\n", file=sys.stderr)


def _summary(data: "ImageSet") -> list[str]:
    shape = "x".join(map(str, data.image_shape))
    lines = [f"{data.world.name}: {len(data.world):,} images of {shape}"]
    for name, values in data.world.attributes.items():
        more = ", ..." if len(values) > _SHOWN_VALUES else ""
        lines.append(f"  {name} ({len(values):,}): {', '.join(values[:_SHOWN_VALUES])}{more}")
    return lines
