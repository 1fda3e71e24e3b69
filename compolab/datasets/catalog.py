"""The data sets that `--dataset` can name."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from compolab.datasets import NAMED_SETS
from compolab.datasets.array_files import ARRAY_SUFFIXES
from compolab.datasets.arrays import open_arrays
from compolab.datasets.cache import cache_root, file_stamp
from compolab.datasets.features import combinations
from compolab.datasets.folder_names import open_named_folders
from compolab.datasets.image_tables import FILE_COLUMNS, TABLE_SUFFIXES, find_table, open_table
from compolab.datasets.images import ImageSet
from compolab.datasets.obverter import open_obverter
from compolab.datasets.rendered_obverter import open_rendered_obverter
from compolab.datasets.rendered_shapes3d import open_rendered_shapes3d
from compolab.datasets.shapes3d import open_shapes3d
from compolab.datasets.shapes3d_factors import DEFAULT_FEATURES, kept_values
from compolab.datasets.world import World
from compolab.errors import InputError
from compolab.tables import read_table

MAX_PER_COMBINATION = 10_000


def open_images(
    dataset: str,
    features: Sequence[str] | None = None,
    data_dir: Path | None = None,
    per_combination: int | None = None,
    folder_pattern: str | None = None,
) -> ImageSet:
    """One of `NAMED_SETS`, or a user's path. Equal calls share one set until its files change."""
    source = dataset if dataset in NAMED_SETS else _existing_path(dataset)
    is_folder = isinstance(source, Path) and source.is_dir()
    if folder_pattern is not None and not is_folder:
        raise InputError(f"--folder_pattern needs a folder as --dataset, not {dataset}")
    if folder_pattern is None and is_folder:
        source = find_table(Path(source))
    if data_dir is not None:
        data_dir = Path(data_dir).expanduser().resolve()
        _check_data_dir(source, data_dir)
    if per_combination is not None:
        if source not in ("obverter", "rendered_obverter"):
            raise InputError("--images_per_combination is only for obverter and rendered_obverter")
        if not 1 <= per_combination <= MAX_PER_COMBINATION:
            raise InputError(f"--images_per_combination must be from 1 to {MAX_PER_COMBINATION:,}")
    stamps = [file_stamp(path) for path in (source, data_dir) if isinstance(path, Path)]
    features = None if features is None else tuple(features)
    arguments = source, features, data_dir, per_combination, folder_pattern, (cache_root(), *stamps)
    if _open(*arguments).is_outdated():
        _open.cache_clear()
    return _open(*arguments)


def names_images(dataset: str) -> bool:
    """Whether `dataset` is for `open_images`, as opposed to a table without images."""
    path = Path(dataset).expanduser()
    if dataset in NAMED_SETS or not path.is_file() or path.suffix.lower() in ARRAY_SUFFIXES:
        return True
    return _is_table(path) and not read_table(path).columns.keys().isdisjoint(FILE_COLUMNS)


def symbolic_world(features: Sequence[str] | None = None) -> World:
    """Every combination of some Shapes3D features, without images."""
    features = DEFAULT_FEATURES if features is None else features
    values = kept_values("symbolic", features)
    attributes = {feature: values[feature] for feature in features}
    return World("symbolic", attributes, combinations([len(v) for v in attributes.values()]))


@lru_cache(maxsize=8)
def _open(
    source: str | Path,
    features: tuple[str, ...] | None,
    data_dir: Path | None,
    per_combination: int | None,
    folder_pattern: str | None,
    _reopen_when_changed: object,
) -> ImageSet:
    if isinstance(source, Path):
        if folder_pattern is not None:
            return open_named_folders(source, folder_pattern, features)
        if _is_table(source):
            return open_table(source, features, data_dir)
        return open_arrays(source, features)
    if source == "obverter":
        return open_obverter(features, data_dir, per_combination)
    if source == "rendered_obverter":
        return open_rendered_obverter(features, per_combination)
    features = DEFAULT_FEATURES if features is None else features
    if source == "shapes3d":
        return open_shapes3d(features, data_dir)
    return open_rendered_shapes3d(features)


def _existing_path(dataset: str) -> Path:
    """The absolute path of a folder, an array file or a table."""
    path = Path(dataset).expanduser()
    path = path.parent.resolve() / path.name  # A link keeps its own name and folder.
    if not dataset or not path.exists():
        raise InputError(
            f"--dataset {dataset!r} is neither a path that exists nor one of "
            f"{', '.join(NAMED_SETS)}"
        )
    if path.is_dir():
        return path.resolve()
    if path.suffix.lower() not in ARRAY_SUFFIXES + TABLE_SUFFIXES:
        kinds = ", ".join(ARRAY_SUFFIXES + TABLE_SUFFIXES)
        raise InputError(f"--dataset {dataset} must be a folder or a file ending in one of {kinds}")
    return path


def _check_data_dir(source: str | Path, data_dir: Path) -> None:
    # Ignoring the flag would train on other images than those the user pointed at.
    if source not in ("shapes3d", "obverter") and not _is_table(Path(source)):
        raise InputError(
            f"--data_dir is not used by --dataset {source}: "
            "drop it, or choose --dataset shapes3d or obverter"
        )
    if not data_dir.exists():
        raise InputError(f"--data_dir {data_dir} does not exist")


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES
