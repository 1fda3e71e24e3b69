"""Dictionaries of trained runs: swapping words, the stored history, and the page in a browser."""

import base64
import io
import json
import os
import re
import shutil
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import compolab
from compolab.cli import main
from compolab.explain.agents import Agents
from compolab.explain.words import Piece, Word
from compolab.files.runs import HISTORY, HISTORY_ROWS, RunFolder
from compolab.language import Language
from games import load_run

SAVED = Path(__file__).parents[1] / "saved"
HOSTILE = "</script><img src=x onerror=document.title='ran'>"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Headless Chromium. Without it: a skip, or a failure under REQUIRE_BROWSER=1."""
    stop = pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    try:
        from selenium import webdriver
    except ImportError:
        stop("needs selenium")
    if not (chromium and driver):
        stop("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"  # Chromium won't start as root with its sandbox.
    for flag in [*flags.split(), f"user-data-dir={tmp_path_factory.mktemp('profile')}"]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def open_page(browser, source, page, **flags):
    dictionary = compolab.explain(source, page=page, **flags)
    browser.get(page.as_uri())
    assert not browser.get_log("browser")  # No script failed, and nothing else was asked for.
    return dictionary


def find(parent, selector):
    return parent.find_elements("css selector", selector)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "flags"),
    [
        ("symbolic", "--encoding attributes --noise 0.1 --lr 0.01"),
        ("linear", "--max_len 2 --ct 1 --lr 0.01 --updates_per_epoch 100"),
        ("referential", "--n_values 5 --max_len 2 --vocab_size 5 --noise 0.1 --lr 0.02"),
    ],
)
def test_swaps_agree_with_asking_one_message_at_a_time(lab, setting, flags):
    folder = lab.train(setting, f"--n_epochs 1 --updates_per_epoch 50 {flags}")
    run, checked = load_run(folder.path), 0
    rows = run.language.to_dict("records")
    meanings = run.language[list(run.attributes)].drop_duplicates().to_dict("records")

    @cache
    def hear(message):
        is_picking = setting == "referential"
        return meanings[run.pick(message, meanings)] if is_picking else run.read(message)

    for entry in compolab.explain(folder.path)["entries"]:
        name, value, at = entry["attribute"], entry["value"], entry["position"]
        if at is None or checked == 2:
            continue
        word, before, after, total = tuple(map(int, entry["symbols"])), 0, 0, 0
        for row in rows:
            message, end = row["message"], at + len(word)
            if row[name] != value and message[at:end] != word:
                before += row["count"] * (hear(message)[name] == value)
                after += row["count"] * (hear(message[:at] + word + message[end:])[name] == value)
                total += row["count"]
        assert entry["swap"]["before"] == pytest.approx(before / total)
        assert entry["swap"]["after"] == pytest.approx(after / total)
        checked += 1
    assert checked


def test_a_word_that_the_receiver_ignores_is_not_confirmed(lab):
    """The sender says the first value twice, and the receiver listens to the last two symbols."""
    folder = lab.train("linear", "--n_values 4 --max_len 3 --n_epochs 1 --updates_per_epoch 1")
    agents, meanings = Agents(folder, None), np.indices((4, 4)).reshape(2, -1).T
    agents.answers = lambda messages: np.array(messages)[:, 1:]
    language = Language.from_trials(meanings, meanings[:, [0, 0, 1]], agents.run.attributes)
    ignored, heard = (Word(0, 2, Piece((2,), position)) for position in (0, 1))
    words = [ignored, heard, Word(0, 2, Piece((2, 0), 1))]
    results = [agents.swap_test(word, words, language) for word in words]
    assert results == [
        {"messages": 12, "before": 0, "after": 0, "others_kept": 1, "confirmed": False},
        {"messages": 12, "before": 0, "after": 1, "others_kept": 1, "confirmed": True},
        {"messages": 12, "before": 0, "after": 1, "others_kept": 0.25, "confirmed": True},
    ]


@pytest.mark.slow
def test_a_word_that_moves_takes_the_place_of_its_attributes_word(lab):
    folder = lab.train(
        "referential_lstm", "--n_values 3 --max_len 4 --variable_length --updates_per_epoch 1"
    )
    agents, asked = Agents(folder, None), []
    agents.answers = lambda messages: asked.append(messages) or np.zeros((len(messages), 2))
    words = [Word(0, 0, Piece((1, 1), None)), Word(0, 1, Piece((2,), None))]
    said = np.array([[2, 3, 0, 0], [4, 2, 0, 0], [3, 3, 2, 3], [3, 3, 0, 0]])
    meanings = np.array([[1, 0], [1, 1], [1, 2], [2, 0]])
    agents.swap_test(
        words[0], words, Language.from_trials(meanings, said, agents.run.attributes, 0)
    )
    # The third would grow too long, and the last has no word to replace.
    assert sorted(asked[1]) == [[1, 1, 3], [4, 1, 1]]


@pytest.mark.slow
def test_the_history_holds_validations_1_2_4_and_survives_resuming(lab):
    flags = "--n_values 12 --updates_per_epoch 3 --lr 0.02 --n_epochs"
    short, whole = lab.train("linear", f"{flags} 2", "cut"), lab.train("linear", f"{flags} 5")
    at_2, kept = short.language().excerpt(HISTORY_ROWS), (short.path / HISTORY).read_text()
    # As if it was killed after two more history lines, and before their checkpoint.
    (short.path / HISTORY).write_text(kept + '{"epoch": 4}\n{"epo')
    resumed = lab.train("linear", f"{flags} 5", "cut")
    assert (resumed.path / HISTORY).read_bytes() == (whole.path / HISTORY).read_bytes()
    history = whole.history()
    assert list(history) == [1, 2, 4, 5]
    assert history[2].to_csv() == at_2.to_csv() != history[5].to_csv()
    assert len(history[2]) == HISTORY_ROWS < len(whole.language())


@pytest.mark.slow
def test_each_run_of_a_stack_has_its_own_history(lab):
    folders = lab.train_many("symbolic", ["--random_seed 1", "--random_seed 2"], "seed")
    stored = [folder.lines(HISTORY)[-1]["messages"] for folder in folders]
    assert stored == [folder.language().commonest().messages.tolist() for folder in folders]
    assert stored[0] != stored[1]


@pytest.mark.slow
def test_a_folder_never_names_the_code_to_run(lab, refused):
    folder = lab.train("linear", "--max_len 2 --updates_per_epoch 1")
    folder.update_config(game="this")
    assert "--game this" in refused(main, ["explain", str(folder.path)])
    assert compolab.explain(folder.path, game="games.reconstruction")["rows"]
    assert compolab.explain(folder.path / "language.csv")["rows"]
    assert "language.csv" in refused(main, ["explain", str(folder.path), "--eos=1"])
    (folder.path / "checkpoint.pt").unlink()
    with pytest.warns(UserWarning, match="no word is checked"):
        compolab.explain(folder.path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "config", sorted(SAVED.glob("format_[12]/**/config.json")), ids=lambda x: x.parts[-4]
)
def test_a_stored_run_gets_a_page_with_its_logged_metrics(config, tmp_path, monkeypatch):
    monkeypatch.setattr(import_module(Agents.__module__), "MAX_MESSAGES", 1000)
    if RunFolder(config.parent).status()["state"] == "finished":
        compolab.explain(config.parent, page=tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text()
        assert "<polyline" in page and "kept no earlier languages" in page


@pytest.mark.slow
def test_the_page_shows_the_senders_pictures_and_the_receivers_answers(lab, browser):
    from selenium.webdriver.support.select import Select

    folder = lab.train("images", "--n_epochs 3 --updates_per_epoch 15 --train_fraction 0.99")
    dictionary, run = open_page(browser, folder.path, lab.root / "page.html"), load_run(folder.path)
    assert len(find(browser, "#dictionary td.word")) == len(dictionary["entries"]) > 0

    for message in [0, 0], [3, 1], [2, 4]:
        for select, symbol in zip(find(browser, "select"), message, strict=True):
            Select(select).select_by_visible_text(str(symbol))
        heard = ", ".join(f"{name} = {value}" for name, value in run.read(message).items())
        assert find(browser, "output")[0].text == heard

    gallery = find(browser, "#gallery > div")[0]
    word, at = re.match(r"“(.*)”(?: at (\d))?", gallery.text).groups()
    figures = find(gallery, "figure")
    assert figures
    for figure in figures:
        url = find(figure, ".picture")[0].value_of_css_property("background-image")
        picture = Image.open(io.BytesIO(base64.b64decode(url.split(",")[1].rstrip('")'))))
        said = " ".join(map(str, run.describe(picture)))
        assert figure.text == said
        assert said[2 * int(at) :].startswith(word) if at else word in said
    assert [th.text for th in find(browser, "#history thead th")] == ["epoch", "1", "2", "3"]


@pytest.mark.slow
def test_names_and_words_stay_text_on_the_page(lab, browser):
    world = lab.root / "world.csv"
    rows = (f"{HOSTILE}{i},{j}" for i in range(4) for j in "abcd")
    world.write_text("\n".join(["<b>kind,other", *rows]))
    flags = f"--dataset {world} --max_len 2 --variable_length --updates_per_epoch 1"
    folder = lab.train("referential_lstm", flags, "<i>run")
    open_page(browser, folder.path, lab.root / "run.html")
    assert find(browser, "output")[0].text.startswith(f"<b>kind = {HOSTILE}")
    assert browser.title.endswith("<i>run") and not find(browser, "img, b, i")

    file = lab.root / "<b>.json"
    words = [[i, j, [f"{HOSTILE}{i}", j]] for i in "wxyz" for j in "abcd"]
    file.write_text(json.dumps([dict(zip(["p", "q", "message"], x, strict=True)) for x in words]))
    open_page(browser, file, lab.root / "file.html", accept="punctuation,spaces")
    assert find(browser, "td.word")[0].text == f"{HOSTILE}w"
    assert browser.title == "Dictionary of <b>.json" and not find(browser, "img, b")
