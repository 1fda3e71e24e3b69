"""The how-to pages: their Python is saved as mine.py, and their commands are run, shortened."""

import json
import re
import sys
from importlib import import_module
from pathlib import Path

import pytest

from compolab.cli import main as compolab
from compolab.files.runs import RunFolder

DOCS = Path(__file__).parents[2] / "docs"
LOGGED = {
    "own_channel": ["symbols_changed"],
    "own_loss": ["short_words", "no_repeats"],
    "own_metric": ["distinct"],
}
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:::egg.*")]


@pytest.mark.parametrize("page", LOGGED)
def test_the_commands_of_a_page_log_the_users_plugin(page, request, tmp_path, monkeypatch, capsys):
    blocks = re.findall(r"```(\w*)\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.DOTALL)
    source = "\n".join(text for language, text in blocks if language == "python")
    (tmp_path / "mine.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    request.addfinalizer(lambda: sys.modules.pop("mine", None))
    commands = [line for language, text in blocks if not language for line in text.splitlines()]

    for command in sorted(commands, key=lambda line: "attach" in line):  # It skips without EGG.
        words = command.split()
        if words[1] == "measure":
            compolab(words[1:])
            assert "distinct" in capsys.readouterr().out
            continue
        if words[2] == "games.attach":
            request.getfixturevalue("egg")
            words += ["--n_epochs", "1", "--batches_per_epoch", "2", "--no_cuda"]
        else:
            words += [
                "--n_epochs",
                "1",
                "--updates_per_epoch",
                "2",
                "--n_values",
                "4",
                "--hidden_size",
                "8",
            ]
        if words[1] == "sweep":
            compolab([*words[1:], "--jobs", "1"])
            runs = Path(words[words.index("--out_dir") + 1]).glob("**/config.json")
            lines = [RunFolder(run.parent).results()[-1] for run in runs]
            assert len(lines) == 4
        else:
            import_module(words[2]).main(words[3:])
            lines = [json.loads(x) for x in capsys.readouterr().out.splitlines() if '"test"' in x]
        assert lines and all(
            any(line.get(key) is not None for key in LOGGED[page]) for line in lines
        )
        capsys.readouterr()
