"""Loading the objects of a run with `--unlabelled`."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from compolab.datasets import NAMED_SETS
from compolab.datasets.cache import file_stamp
from compolab.datasets.catalog import holds_embeddings, names_images
from compolab.datasets.embedding_files import load_embeddings
from compolab.datasets.image_files import table_world
from compolab.datasets.images import first_copies
from compolab.datasets.world import World
from compolab.errors import InputError
from compolab.metrics.registry import METRICS
from compolab.tables import read_table
from games.parts.loading import image_set, show_once, through_backbone
from games.parts.unlabelled import UnlabelledData
from games.referential.options import ReferentialOptions


def unlabelled_data(options: ReferentialOptions) -> UnlabelledData:
    path = Path(options.dataset).expanduser()
    labels = None if options.labels is None else Path(options.labels).expanduser()
    if options.dataset not in NAMED_SETS and holds_embeddings(path):
        options.refuse_image_flags("filters")
        if options.views is not None:
            raise InputError(f"--views needs pictures, and --dataset {path} holds embeddings")
        features = None if options.features is None else tuple(options.features)
        stamps = [file_stamp(file) for file in (path, labels) if file and file.exists()]
        data = _embeddings(path, labels, features, *stamps)
    else:
        data = _pictures(options, labels)
    if options.features and not data.world.attributes:
        raise InputError("--features chooses among labels, and there are none: add --labels")
    for name in options.metric or ():
        if name in METRICS and METRICS[name].needs_meanings and not data.world.attributes:
            raise InputError(f"--metric {name} needs attributes, and there are none: add --labels")

    copies = len(data.world) - data.n_meanings
    labelled = ", ".join(data.world.attributes)
    show_once(
        f"{data.world.name}: {data.n_meanings:,} objects"
        + f", without {copies:,} duplicates" * (copies > 0)
        + (f"; labels for evaluation only: {labelled}" if labelled else "; no labels")
    )
    train, test, _ = map(len, data.split(options, options.random_seed or 0))
    if options.n_distractors >= min(train, test):
        raise InputError(
            f"{options.n_distractors + 1} candidates need as many objects, but training has "
            f"{train} and testing {test}: lower --n_distractors, or change --train_fraction"
        )
    return data


def _pictures(options: ReferentialOptions, labels: Path | None) -> UnlabelledData:
    if options.dataset == "grid" or not names_images(options.dataset):
        raise InputError("--unlabelled needs pictures or embeddings as --dataset")
    if not options.backbone:
        raise InputError(
            "training without labels needs a backbone, as in --vision timm:resnet18.a1_in1k; to "
            "train with labels, give a CSV of file names and attributes, or --folder_pattern"
        )
    images, n_views = image_set(options, unlabelled=True, labels=labels), options.views or 1
    data = UnlabelledData(images.world, images, first_copies=images.first_copies, n_views=n_views)
    return through_backbone(data, options, n_views)


@lru_cache(maxsize=1)  # The runs of a sweep share one copy, until the files' stamps change.
def _embeddings(
    path: Path, labels: Path | None, features: tuple[str, ...] | None, *_stamps: object
) -> UnlabelledData:
    vectors = load_embeddings(path)
    world = World.unlabelled(f"file:{path.name}", len(vectors))
    if labels is not None:
        world = replace(table_world(read_table(labels), features), name=world.name)
        if len(world) != len(vectors):
            raise InputError(
                f"--labels {labels} has {len(world):,} rows, but needs one for each of the "
                f"{len(vectors):,} embeddings"
            )
    copies = first_copies(row + 0 for row in vectors)  # Adding 0 turns −0 into 0.
    return UnlabelledData(world, inputs=vectors, first_copies=copies)
