"""`compolab data`: prepare a data set and draw a contact sheet."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from compolab.datasets import NAMED_SETS
from compolab.errors import InputError, Parser
from compolab.files.writing import replacing


def main(params: Sequence[str]) -> None:
    parser = Parser(prog="compolab data", description="Cache a data set and draw a contact sheet.")
    add = parser.add_argument
    paths = "an npz or h5 file, a CSV that lists images, or a folder of images"
    add("dataset", metavar="NAME", help=f"{', '.join(NAMED_SETS)}, {paths}")
    add("--features", metavar="A,B", help="the attributes to keep")
    add("--folder_pattern", metavar="REGEX", help="read the attributes from the folders' names")
    add("--data_dir", metavar="DIR", help="where the files of shapes3d, obverter or a CSV are")
    add("--images_per_combination", type=int, metavar="N", help="obverter: images of each kind")
    add("--out", type=Path, metavar="FILE", help="the sheet (default: NAME_contact_sheet.png)")
    args = parser.parse_args(params)
    if args.out and (args.out.suffix.lower() != ".png" or args.out.is_dir()):
        raise InputError(f"--out {args.out} must name a .png file")

    # These load torch, which --help and a bad flag needn't wait for.
    from compolab.datasets.catalog import open_images
    from compolab.datasets.contact_sheet import contact_sheet

    features = None if args.features is None else [x.strip() for x in args.features.split(",")]
    data = open_images(
        args.dataset, features, args.data_dir, args.images_per_combination, args.folder_pattern
    )
    stem = re.sub(r"\W+", "_", data.world.name.removeprefix("file:"))
    out = args.out or Path(f"{stem}_contact_sheet.png")
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as scratch:
        contact_sheet(data).save(scratch, "PNG")
    print(data.summary(), f"Contact sheet: {out}", sep="\n", file=sys.stderr)
