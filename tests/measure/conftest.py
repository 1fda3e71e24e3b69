import json

import pytest

from compolab.measure.command import main


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, exactly as given."""

    def save(content, name="language.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def measure(capsys):
    """The command's JSON report. Chance levels are skipped unless the flags ask for them."""

    def run(path, *flags):
        capsys.readouterr()
        main([str(path), "--json", "--permutations=0", *flags])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def values(measure):
    return lambda *args: {key: row["value"] for key, row in measure(*args)["metrics"].items()}
