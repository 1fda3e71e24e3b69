import os
import shutil

import pytest
from PIL import Image

from compolab.cli import main
from compolab.datasets.catalog import open_images


def test_each_picture_gets_the_attributes_of_its_folder(cards, card_pattern, pixels_of, names_of):
    for clutter in ("README.txt", "1-oval/Thumbs.db", "1-oval/._0.bmp", ".git/a.png", "x/a.csv"):
        (cards / clutter).parent.mkdir(exist_ok=True)
        (cards / clutter).touch()
    (cards / "1-oval/0.bmp").rename(cards / "1-oval/0.BMP")
    data = open_images(str(cards), folder_pattern=card_pattern)
    assert data.world.attributes == {"number": ("1", "2", "10"), "shape": ("diamond", "oval")}
    colours = pixels_of(data)[:, 0, 0].tolist()
    shown = [(str(red // 20), "oval" if green else "diamond") for red, green, _ in colours]
    assert len(shown) == 30 and names_of(data.world) == shown


def test_nested_folders_and_chosen_features(cards):
    pattern = r"(?P<deck>\w+)/(?P<number>\d+)-.*"
    shutil.copytree(cards, cards.parent / "decks" / "old")
    (cards.parent / "decks" / "new").symlink_to(cards)
    data = open_images(str(cards.parent / "decks"), ["deck"], folder_pattern=pattern)
    assert data.world.attributes == {"deck": ("new", "old")} and len(data.world) == 60


def test_the_command_shows_what_it_read(cards, card_pattern, tmp_path, capsys):
    main(["data", str(cards), "--folder_pattern", card_pattern, "--out", str(tmp_path / "a.png")])
    summary = "file:cards: 30 images of 30x20x3\n  number (3): 1, 2, 10\n  shape (2): diamond, oval"
    assert summary in capsys.readouterr().err


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (r"(?P<n>\d+)-(?P<shape>\w+)", r"both 'diamond' and 'diamonds'"),
        (r"(?P<n>\d+)-(?P<shape>\w+)s?", r"drop the plural with (?P<shape>\w+?)s?"),
        (r"(?P<n>\d)-(?P<shape>\w+?)s?", "fails on 2 of the 6 folders"),
        (r"(?P<n>\d+)", "such as '1-diamond'"),
        (r"(?P<n>\d+)-[a-z]+?(?P<plural>s)?", "finds no plural in the folder '1-diamond'"),
        (r"(\d+)-(\w+)", "needs a named group"),
        (r"(?P<n>\d+", "not a regular expression"),
    ],
)
def test_bad_patterns_are_refused(cards, refusal, pattern, cause):
    assert cause in refusal(cards, "--folder_pattern", pattern)


@pytest.mark.parametrize(
    ("one", "other"), [("box", "boxes"), ("glass", "glasses"), ("Red", "red"), ("01", "1")]
)
def test_two_spellings_must_be_spelled_out(tmp_path, refusal, one, other):
    for number, name in enumerate((one, other)):
        (tmp_path / "set" / f"{number}-{name}").mkdir(parents=True)
        Image.new("L", (2, 2)).save(tmp_path / "set" / f"{number}-{name}" / "a.png")
    assert "spell them out" in refusal(tmp_path / "set", "--folder_pattern", r"\d-(?P<kind>.+)")
    data = open_images(str(tmp_path / "set"), folder_pattern=rf"\d-(?P<kind>{one}|{other})")
    assert data.world.attributes == {"kind": (one, other)}


def test_bad_folders_are_refused(cards, card_pattern, refusal):
    flag = ("--folder_pattern", card_pattern)
    assert "--folder_pattern" in refusal(cards)
    assert "needs a folder" in refusal("rendered_shapes3d", *flag)
    assert "is in no folder" in refusal(cards / "1-oval", *flag)
    (cards / "empty").mkdir()
    assert "holds no pictures" in refusal(cards / "empty", *flag)
    (cards / "1-oval/phone.HEIC").write_bytes(b"ftypheic")
    assert "phone.HEIC is not an image" in refusal(cards, *flag)
    (cards / "1-oval/gone.png").symlink_to(cards / "nothing")
    assert "gone.png can't be read" in refusal(cards, *flag)
    (cards / "1-oval/loop").symlink_to(cards)
    assert "are one folder" in refusal(cards, *flag)


def test_changed_pictures_are_never_missed(cards, card_pattern, pixels_of):
    def opened():
        return open_images(str(cards), folder_pattern=card_pattern)

    assert opened() is opened()
    first = cards / "1-diamond/0.bmp"
    before = first.stat()
    Image.new("RGB", (20, 30), (1, 2, 3)).save(first)
    os.utime(first, ns=(before.st_atime_ns, before.st_mtime_ns))  # As `cp -p` and `tar` do.
    assert pixels_of(opened())[0, 0, 0].tolist() == [1, 2, 3]
    shutil.copy(first, cards / "2-ovals/new.bmp")
    assert len(opened().world) == 31
    first.unlink()
    assert len(opened().world) == 30
