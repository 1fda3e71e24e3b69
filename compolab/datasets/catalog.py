"""The data sets that `--dataset` can name."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from compolab.datasets import NAMED_SETS
from compolab.datasets.array_files import ARRAY_SUFFIXES, list_arrays
from compolab.datasets.arrays import IMAGE_KEYS, open_arrays
from compolab.datasets.cache import cache_root, file_stamp
from compolab.datasets.folder_names import EXAMPLE
from compolab.datasets.image_files import FILE_COLUMNS, open_folder, open_table
from compolab.datasets.images import ImageSet
from compolab.datasets.obverter import open_obverter
from compolab.datasets.rendered_obverter import open_rendered_obverter
from compolab.datasets.rendered_shapes3d import open_rendered_shapes3d
from compolab.datasets.shapes3d import DEFAULT_FEATURES, kept_values, open_shapes3d
from compolab.datasets.world import World
from compolab.errors import InputError
from compolab.tables import read_table

MAX_PER_COMBINATION = 10_000
TABLE_SUFFIXES = (".csv", ".tsv")
# All but .npy are listed only to be refused with advice.
_EMBEDDING_SUFFIXES = (".npy", ".pt", ".pth", ".pkl", ".pickle", ".safetensors")


def open_images(
    dataset: str,
    features: Sequence[str] | None = None,
    data_dir: Path | str | None = None,
    per_combination: int | None = None,
    folder_pattern: str | None = None,
    *,
    unlabelled: bool = False,
    labels: Path | None = None,
) -> ImageSet:
    """One of `NAMED_SETS`, or a user's path. Equal calls share one set until its files change.

    If `unlabelled`, a folder gives all its pictures, and the table of `labels` is optional.
    """
    source = dataset if dataset in NAMED_SETS else _existing_path(dataset)
    is_folder = isinstance(source, Path) and source.is_dir()
    if folder_pattern is not None and not is_folder:
        raise InputError(f"--folder_pattern needs a folder as --dataset, not {dataset}")
    if labels is not None and (folder_pattern is not None or not is_folder):
        raise InputError("these pictures have labels already: drop --labels")
    if is_folder and folder_pattern is None and not unlabelled:
        source = _only_table(Path(source))
    if data_dir is not None:
        data_dir = Path(data_dir).expanduser().resolve()
        # Ignoring the flag would train on other images than those the user pointed at.
        if source not in ("shapes3d", "obverter") and not _is_table(Path(source)):
            raise InputError(f"--data_dir is not used by --dataset {source}: drop it")
        if not data_dir.exists():
            raise InputError(f"--data_dir {data_dir} does not exist")
    if per_combination is not None:
        if source not in ("obverter", "rendered_obverter"):
            raise InputError("--images_per_combination is only for obverter and rendered_obverter")
        if not 1 <= per_combination <= MAX_PER_COMBINATION:
            raise InputError(f"--images_per_combination must be from 1 to {MAX_PER_COMBINATION:,}")
    features = None if features is None else tuple(features)
    key = cache_root(), data_dir and file_stamp(data_dir)
    arguments = source, features, data_dir, per_combination, folder_pattern, labels, key
    if _open(*arguments).is_outdated():
        _open.cache_clear()
    return _open(*arguments)


@lru_cache(maxsize=8)
def _open(
    source: str | Path,
    features: tuple[str, ...] | None,
    data_dir: Path | None,
    per_combination: int | None,
    folder_pattern: str | None,
    labels: Path | None,
    _reopen_when_changed: object,
) -> ImageSet:
    if isinstance(source, Path):
        if source.is_dir():
            return open_folder(source, features, folder_pattern, labels)
        if _is_table(source):
            return open_table(source, features, data_dir or source.parent)
        return open_arrays(source, features)
    if source == "obverter":
        return open_obverter(features, data_dir, per_combination)
    if source == "rendered_obverter":
        return open_rendered_obverter(features, per_combination)
    if source == "shapes3d":
        return open_shapes3d(features or DEFAULT_FEATURES, data_dir)
    return open_rendered_shapes3d(features or DEFAULT_FEATURES)


def symbolic_world(features: Sequence[str] | None = None) -> World:
    """Every combination of some Shapes3D features, without images."""
    features = features or DEFAULT_FEATURES
    values = kept_values("symbolic", features)
    return World.grid("symbolic", {feature: values[feature] for feature in features})


def names_images(dataset: str) -> bool:
    """Whether `dataset` is for `open_images`, as opposed to a table without images."""
    path = Path(dataset).expanduser()
    if dataset in NAMED_SETS or not path.is_file() or path.suffix.lower() in ARRAY_SUFFIXES:
        return True
    return _is_table(path) and not read_table(path).columns.keys().isdisjoint(FILE_COLUMNS)


def holds_embeddings(path: Path) -> bool:
    if path.is_file() and path.suffix.lower() in ARRAY_SUFFIXES:
        return list_arrays(path).keys().isdisjoint(IMAGE_KEYS)
    return path.is_file() and path.suffix.lower() in _EMBEDDING_SUFFIXES


def lacks_labels(path: Path) -> bool:
    """Whether `path` is a file of embeddings, or a folder with no table of attributes."""
    return not _tables_in(path) if path.is_dir() else holds_embeddings(path)


def _existing_path(dataset: str) -> Path:
    """The absolute path of a folder, an array file or a table."""
    path = Path(dataset).expanduser()
    if not dataset or not path.exists():
        names = ", ".join(NAMED_SETS)
        raise InputError(f"--dataset {dataset!r} is neither a path that exists nor one of {names}")
    if path.is_dir():
        return path.resolve()
    if path.suffix.lower() not in ARRAY_SUFFIXES + TABLE_SUFFIXES:
        kinds = ", ".join(ARRAY_SUFFIXES + TABLE_SUFFIXES)
        raise InputError(f"--dataset {dataset} must be a folder or a file ending in one of {kinds}")
    return path.parent.resolve() / path.name  # A link keeps its own name and folder.


def _only_table(folder: Path) -> Path:
    if not (tables := _tables_in(folder)):
        raise InputError(
            f"--dataset {folder} holds no CSV of file names and attributes: add one, or read them "
            f"from its folders' names, as in --folder_pattern {EXAMPLE}"
        )
    if len(tables) > 1:
        names = ", ".join(table.name for table in tables)
        raise InputError(f"--dataset {folder} holds several tables ({names}): give the path of one")
    return tables[0]


def _tables_in(folder: Path) -> list[Path]:
    """Without hidden files, and without the lock files of Excel."""
    tables = filter(_is_table, folder.iterdir())
    return sorted(path for path in tables if not path.name.startswith((".", "~$")))


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES
