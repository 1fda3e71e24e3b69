"""A game with only main(params). A file named for a seed, such as `crash-1`, misleads that run."""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def main(params):
    parser = argparse.ArgumentParser()
    parser.add_argument("--random_seed", type=int)
    parser.add_argument("--n_epochs", type=int, default=2)
    parser.add_argument("--lr", type=float, default=1.0)
    parser.add_argument("--name", default="")
    parser.add_argument("--checkpoint_dir")
    parser.add_argument("--double", action="store_true")
    parser.add_argument("--silent", action="store_true")
    opts = parser.parse_args(params)
    print("{not JSON", opts)
    print("warning: a fake", file=sys.stderr)
    if opts.silent:
        return
    seed = opts.random_seed
    for epoch in range(1, opts.n_epochs + 1):
        loss = opts.lr * (1 + opts.double) / epoch + seed
        if Path(f"nan-{seed}").exists():
            loss = float("nan")
        print(json.dumps({"mode": "test", "epoch": epoch, "loss": loss, "name": opts.name}))
        if Path(f"crash-{seed}").exists():
            raise RuntimeError("out of luck")
        if Path(f"kill-{seed}").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        if Path(f"hang-{seed}").exists():
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            Path(f"pids-{seed}").write_text(f"{os.getpid()} {child.pid}\n")
            time.sleep(600)
    if opts.checkpoint_dir:
        Path(opts.checkpoint_dir, "final.tar").write_text(str(seed))
    with Path("calls.jsonl").open("a") as calls:
        print(json.dumps({"seeds": [seed]}), file=calls)
