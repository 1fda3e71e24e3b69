import os
import signal
from pathlib import Path

import pytest

# Its import closes all log handlers. Inside a test, absl's would take pytest's stderr with it.
import submitit  # noqa: F401

os.environ["WANDB_MODE"] = "disabled"
os.environ.setdefault("OMP_NUM_THREADS", "1")
# One cache for all tests and workers, apart from the user's own.
os.environ.setdefault("COMPOLAB_CACHE", str(Path(__file__).parents[1] / ".test_cache"))
# A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def egg():
    """Real EGG, freshly initialised. Without it: a skip, or a failure under REQUIRE_EGG=1."""
    try:
        from egg import core
    except ImportError as error:
        if os.environ.get("REQUIRE_EGG") == "1":
            pytest.fail(f"REQUIRE_EGG=1, but EGG can't be imported: {error}")
        pytest.skip("needs EGG: the README says how to install it")
    core.init(params=["--random_seed=0", "--no_cuda"])
    return core
