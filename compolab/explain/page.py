"""One HTML file with a dictionary and, for a run, its pictures, its receiver and its history."""

import base64
import io
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from compolab.explain import display
from compolab.explain.agents import Agents
from compolab.explain.dictionary import N_COMMONEST, Record, Spelling
from compolab.explain.words import Word
from compolab.files.runs import RunFolder
from compolab.files.writing import write_bytes
from compolab.language import Language
from compolab.measure.corpus import END, Corpus

PICTURES_PER_WORD = 12

_spell = Spelling({})


def write_page(
    path: Path, corpus: Corpus, dictionary: Record, words: list[Word], agents: Agents | None
) -> None:
    source = corpus.options.file
    run = RunFolder(source) if corpus.is_ours and source.is_dir() else None
    pictures = agents.pictures() if agents else []
    galleries = _galleries([message for _, message in pictures], dictionary, words)
    shown = {index for indices in galleries.values() for index in indices}
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("page.html").render(
        title="/".join(source.resolve().parts[-2:]) if run else source.name,
        dataset=run.config().get("dataset") if run else None,
        notes=corpus.table.notes,
        dictionary=dictionary,
        display=display,
        rows=list(map(display.cells, dictionary["entries"])),
        galleries=galleries,
        pictures={index: _png(pictures[index][0]) for index in sorted(shown)},
        captions=[_spell(message) for _, message in pictures],
        receiver=_receiver(agents) if agents and agents.can_answer else None,
        curves=_curves(run) if run else {},
        history=_history(run) if run and run.status()["state"] == "finished" else None,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, page.encode(errors="replace"))


def _galleries(
    messages: list[list[int]], dictionary: Record, words: list[Word]
) -> dict[str, list[int]]:
    """The pictures whose messages hold each word or, without words, that got the same message."""
    galleries, senses = defaultdict(list), defaultdict(list)
    if messages and words:
        length = max(map(len, messages))
        said = np.array([message + [END] * (length - len(message)) for message in messages])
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


def _history(run: RunFolder) -> dict[str, Any] | None:
    """A row for each meaning, with its message at each epoch. Without meanings, for each rank."""
    if len(history := run.history()) < 2:
        return None
    columns = {epoch: _messages_by_label(language) for epoch, language in history.items()}
    return {"columns": columns, "last": columns[max(columns)]}


def _messages_by_label(language: Language) -> dict[str, str]:
    columns = list(language.columns().values())[: len(language.attributes)]
    labels = [", ".join(values) for values in zip(*columns, strict=True)]
    labels = labels or [f"rank {row + 1}" for row in range(len(language))]
    return {label: _spell(language.symbols(row)) for row, label in enumerate(labels)}
