"""`compolab data`: prepare a data set and draw a contact sheet."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from compolab.datasets import NAMED_SETS
from compolab.errors import InputError, Parser
from compolab.files.writing import replacing


def main(params: Sequence[str]) -> None:
    parser = Parser(
        prog="compolab data", description="Prepare a data set's cache and draw a contact sheet."
    )
    parser.add_argument(
        "dataset",
        metavar="NAME",
        help=f"{', '.join(NAMED_SETS)}, or the path of an npz or h5 file, a CSV that lists "
        "images, or a folder of images",
    )
    parser.add_argument(
        "--features",
        type=lambda text: [name.strip() for name in text.split(",")],
        metavar="A,B",
        help="the attributes to keep, separated by commas",
    )
    parser.add_argument(
        "--folder_pattern",
        metavar="REGEX",
        help="read the attributes from folder names, with a named group for each",
    )
    parser.add_argument(
        "--data_dir",
        type=Path,
        metavar="DIR",
        help="where the files of shapes3d, obverter or a CSV are",
    )
    parser.add_argument(
        "--images_per_combination",
        type=int,
        metavar="N",
        help="images for each colour and shape (obverter: all; rendered_obverter: 1000)",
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
        options.dataset,
        options.features,
        options.data_dir,
        options.images_per_combination,
        options.folder_pattern,
    )
    stem = re.sub(r"\W+", "_", data.world.name.removeprefix("file:"))
    out = options.out or Path(f"{stem}_contact_sheet.png")
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as scratch:
        contact_sheet(data).save(scratch, "PNG")
    print(data.summary(), f"Contact sheet: {out}", sep="\n", file=sys.stderr)
