import doctest
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["metrics.md", "theory.md"])
def test_the_examples_in_the_docs_run(page):
    path = Path(__file__).parents[2] / "docs" / page
    result = doctest.testfile(str(path), module_relative=False, encoding="utf-8")
    assert result.attempted and not result.failed
