import gc
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import loky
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


@pytest.fixture(autouse=True)
def forked_workers(request, monkeypatch):
    """A sweep's workers are forks of the test's process, so they needn't import torch again.

    A test marked `fresh_workers` gets new interpreters, as a user does.
    """
    if request.node.get_closest_marker("fresh_workers") or sys.platform != "linux":
        return
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():  # CUDA can't be forked.
        return
    real_pool = loky.ProcessPoolExecutor

    def forked_pool(size, initializer, initargs, env):
        def set_up():
            gc.freeze()  # loky collects garbage in each worker, which would copy all our memory.
            os.environ.update(env)
            sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
            for stream in (sys.stdout, sys.stderr):
                stream.reconfigure(write_through=True)
            initializer(*initargs)

        return real_pool(size, context=multiprocessing.get_context("fork"), initializer=set_up)

    monkeypatch.setattr(loky, "ProcessPoolExecutor", forked_pool)
