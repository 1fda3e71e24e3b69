"""From a run or a file to its dictionary and its page."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from compolab.errors import InputError
from compolab.explain.agents import Agents
from compolab.explain.dictionary import Record, make_dictionary
from compolab.explain.options import parse
from compolab.explain.page import write_page
from compolab.explain.search import find_words
from compolab.files import runs
from compolab.language import MESSAGE, PAD, Language
from compolab.measure.options import Options
from compolab.measure.sources import check_corpus, read_corpus

FORMAT_VERSION = 1


def explain(source: str | os.PathLike[str] | Language, game: Any = None, **flags: Any) -> Record:
    """The dictionary of a run's folder, a file or a `Language`, as `compolab explain` prints it.

    The keywords are the command's flags, such as `page="words.html"` or `attributes=["shape"]`.
    """
    if isinstance(source, Language):
        if game or flags:
            raise InputError("a Language is explained as it is: options need a file or a run")
        ended = np.logical_or.accumulate(source.messages == source.eos, axis=1)
        language = replace(source, messages=np.where(ended, PAD, source.messages), eos=PAD)
        return make_dictionary(language, find_words(language))
    options = parse([*_as_params(flags), "--", os.fspath(source)])
    options.game = game
    result = answer(options)
    for note in result["notes"]:
        warnings.warn(note, stacklevel=2)
    return result


def answer(options: Options) -> Record:
    corpus = read_corpus(options)
    check_corpus(corpus, options)
    notes, dictionaries = corpus.table.notes, []
    run = runs.RunFolder(options.file) if corpus.is_ours and options.file.is_dir() else None
    if options.game is not None and not run:
        raise InputError("--game is only for the folder of a run of your own game: leave it out")
    agents = _load_agents(run, corpus.language, options, notes) if run else None
    for key, rows in corpus.groups.items():
        language = corpus.language.take(rows)
        words = find_words(language)
        dictionary = make_dictionary(language, words, options.separator)
        if agents and agents.can_answer:
            for word, entry in zip(words, dictionary["entries"], strict=True):
                entry["swap"] = agents.swap_test(word, words, language)
        if options.page:
            write_page(options, dictionary | {"notes": notes}, words, run, agents)
        group = {"group": dict(zip(options.group_by, key, strict=True))} if key else {}
        dictionaries.append(group | dictionary)
    found = {"groups": dictionaries} if options.group_by else dictionaries[0]
    return {"format_version": FORMAT_VERSION, "notes": notes, **found}


def _load_agents(
    run: runs.RunFolder, language: Language, options: Options, notes: list[str]
) -> Agents | None:
    names = {name.lower() for name in run.config()["attributes"]}
    has_flags = (options.eos, options.separator, options.attribute_separator) != (None,) * 3
    if has_flags or options.message_column != MESSAGE or language.attributes.keys() - names:
        raise InputError(f"to read a run in another way, give its {runs.LANGUAGE}")
    if run.status()["state"] != "finished" or not (run.path / runs.CHECKPOINT).is_file():
        notes.append(f"no word is checked by swapping: that needs the final {runs.CHECKPOINT}")
        return None
    agents = Agents(run, options.game)
    if names and not agents.can_answer:
        notes.append("no word is checked by swapping: the receiver's answers aren't meanings")
    return agents


def _as_params(flags: Mapping[str, Any]) -> list[str]:
    """
    >>> _as_params({"attributes": ["a", "b"], "where": {"chain": 1}, "lowercase": True})
    ['--attributes=a,b', '--where=chain=1', '--lowercase']
    """
    params = []
    for name, value in flags.items():
        if isinstance(value, Mapping):
            value = [f"{column}={wanted}" for column, wanted in value.items()]
        if isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        if value is not None and value is not False:
            params.append(f"--{name}" if value is True else f"--{name}={value}")
    return params
