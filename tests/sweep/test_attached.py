"""`compolab sweep MODULE --attach`."""

import json
from pathlib import Path

import pytest

from compolab import cli
from games import attach

pytestmark = pytest.mark.slow

# It has no main(params) and no guard, so importing it would train it.
SCRIPT = """
import runpy
runpy.run_module("egg.zoo.compo_vs_generalization.train", run_name="__main__")
"""
FLAGS = "--n_attributes 2 --n_values 5 --data_scaler 4 --max_len 3 --vocab_size 40 --n_epochs 2"


@pytest.mark.filterwarnings("ignore:.*found in sys.modules", "ignore:::egg.*")
def test_a_swept_script_gives_what_attach_gives_and_can_be_reported(egg, sweep, capsys):
    Path("script.py").write_text(SCRIPT)
    assert sweep(f"script --attach {FLAGS} --no_cuda --noise 0.3 --seeds 4-4") == 0, sweep.err
    (folder,) = sweep.folders()
    alone = f"egg.zoo.compo_vs_generalization.train {FLAGS} --no_cuda --noise 0.3 --random_seed 4"
    attach.main([*alone.split(), "--out_dir", "alone"])
    capsys.readouterr()
    expected = json.loads(Path("alone/metrics.jsonl").read_text().splitlines()[-1])
    last = [line for line in folder.lines() if "mode" in line][-1]
    assert last == pytest.approx(expected, abs=1e-6) and last["entropy"] > 0
    assert folder.language_file().read_text() == Path("alone/language.csv").read_text()
    assert folder.config()["options"].items() >= {"noise": 0.3, "ct": 0, "sender_emb": 10}.items()
    assert list(folder.config()["inputs"]) == ["script.py"]

    cli.main(["measure", str(folder.path), "--json", "--permutations", "0"])
    measured = json.loads(capsys.readouterr().out)["metrics"]
    assert measured["topsim"]["value"] == pytest.approx(last["topsim"])
    cli.main(["report", "out", "--metrics", "topsim"])
    assert list(Path("out").glob("**/languages*.png"))


def test_an_attached_sweep_of_format_2_goes_on_protecting_the_eos(egg, sweep):
    game = "egg.zoo.compo_vs_generalization.train"
    old = {"folder": "old/seed_0", "options": {"attach": True, "noise": 0.5}, "seed": 0}
    Path("out/old/seed_0").mkdir(parents=True)
    for name, stored in [
        ("sweep.json", {"runs": [old], "defaults": {}}),
        ("old/seed_0/config.json", {"options": {"noise_eos": "auto"}}),
    ]:
        Path("out", name).write_text(json.dumps({"format_version": 2, "game": game, **stored}))
    assert sweep(f"{game} --attach {FLAGS} --no_cuda --noise 0.3") == 0, sweep.err
    assert [x.config()["options"]["noise_eos"] for x in sweep.folders()] == ["protect"] * 2
