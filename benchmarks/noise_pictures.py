"""Can the agents tell pictures of pure noise apart, with one view and with two? Needs timm."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from compolab.files.runs import RunFolder
from games import referential

PICTURES, SIDE, SEEDS = 400, 64, (100, 101, 102)
FLAGS = f"--vision timm:resnet18.a1_in1k --vision_size {SIDE} --train_fraction 0.75 --n_epochs 1"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        (pictures := Path(name, "noise")).mkdir()
        noise = np.random.default_rng(0).normal(128, 50, (PICTURES, SIDE, SIDE, 3))
        for number, pixels in enumerate(noise.clip(0, 255).astype(np.uint8)):
            Image.fromarray(pixels).save(pictures / f"{number}.bmp")
        print(f"Accuracy among 32 candidates. Chance is {1 / 32:.3f}.")
        for views in (1, 2):
            flags = [*FLAGS.split(), "--dataset", str(pictures), "--views", str(views)]
            folders = {str(seed): Path(name, f"{views}_{seed}") for seed in SEEDS}
            referential.main_many(
                [[*flags, "--random_seed", x, "--out_dir", str(folders[x])] for x in folders]
            )
            for seed, folder in folders.items():
                line = RunFolder(folder).lines()[-1]
                scores = f"unseen {line['acc']:.3f}, training {line['train_acc']:.3f}"
                print(f"--views {views}, seed {seed}: {scores}", flush=True)


if __name__ == "__main__":
    main()
