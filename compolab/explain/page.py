"""One HTML file with a dictionary and, for a run, its pictures, its receiver and its history."""

import base64
import io
from collections import defaultdict

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from compolab.explain import display
from compolab.explain.agents import Agents
from compolab.explain.dictionary import N_COMMONEST, Record
from compolab.explain.words import Word
from compolab.files.runs import RunFolder
from compolab.files.writing import write_bytes
from compolab.language import PAD
from compolab.measure.options import Options

PICTURES_PER_WORD = 12


def write_page(
    options: Options,
    dictionary: Record,
    words: list[Word],
    run: RunFolder | None,
    agents: Agents | None,
) -> None:
    pictures = agents.pictures() if agents else []
    galleries = _galleries([message for _, message in pictures], dictionary, words)
    shown = {index for indices in galleries.values() for index in indices}
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("page.html").render(
        title="/".join(run.path.resolve().parts[-2:]) if run else options.file.name,
        dataset=run.config().get("dataset") if run else None,
        dictionary=dictionary,
        display=display,
        rows=list(map(display.cells, dictionary["entries"])),
        galleries=galleries,
        pictures={index: _png(pictures[index][0]) for index in sorted(shown)},
        captions=[_spell(message) for _, message in pictures],
        receiver=_receiver(agents) if agents and agents.can_answer else None,
        curves=_curves(run) if run else {},
        history=_history(run) if run else {},
    )
    options.page.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(options.page, page.encode(errors="replace"))


def _galleries(
    messages: list[list[int]], dictionary: Record, words: list[Word]
) -> dict[str, list[int]]:
    """The pictures whose messages hold each word or, without words, that got the same message."""
    galleries, senses = defaultdict(list), defaultdict(list)
    if messages and words:
        length = max(map(len, messages))
        said = np.array([message + [PAD] * (length - len(message)) for message in messages])
        for word, entry in zip(words, dictionary["entries"], strict=True):
            senses[word.piece, display.word_of(entry)].append(display.value_of(entry))
        for (piece, spelt), values in senses.items():
            indices = np.flatnonzero(piece.cells(said).any(axis=1)).tolist()
            galleries[f"{spelt}: {', '.join(values)}"] = indices
        found = list(galleries.items())
    else:
        for index, message in enumerate(messages):
            galleries[f"“{_spell(message)}”"].append(index)
        found = sorted(galleries.items(), key=lambda item: -len(item[1]))[:N_COMMONEST]
    return {title: indices[:PICTURES_PER_WORD] for title, indices in found}


def _png(pixels: np.ndarray) -> str:
    content = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[-1] < 3 else pixels).save(content, "PNG")
    return base64.b64encode(content.getvalue()).decode()


def _receiver(agents: Agents) -> Record | None:
    """The receiver's answer to every message, for the page's script."""
    if not (messages := agents.all_messages()):
        return None
    language = agents.folder.language()
    return {
        "symbols": sorted({symbol for message in messages for symbol in message}),
        "length": agents.max_len,
        "may_end": agents.eos is not None,
        "first": language.symbols(int(language.counts.argmax())),
        "attributes": list(agents.run.attributes.items()),
        "answers": dict(zip(map(_spell, messages), agents.answers(messages).tolist(), strict=True)),
    }


def _curves(run: RunFolder) -> dict[str, list[tuple[float, float]]]:
    """The epochs and values of the game's main metrics."""
    lines = run.lines()
    curves = {
        name: [(x["epoch"], x[name]) for x in lines if isinstance(x.get(name), int | float)]
        for name in run.config().get("headline", ())
    }
    return {name: points for name, points in curves.items() if points}


def _history(run: RunFolder) -> dict[int, dict[str, str]]:
    """At each epoch, the message for each meaning or, without meanings, of each rank."""
    history = {}
    for epoch, language in run.history().items() if run.status()["state"] == "finished" else ():
        rows = range(len(language))
        labels = [", ".join(language.meaning(row).values()) or f"rank {row + 1}" for row in rows]
        history[epoch] = {labels[row]: _spell(language.symbols(row)) for row in rows}
    return history if len(history) > 1 else {}


def _spell(message: list[int]) -> str:
    return " ".join(map(str, message))
