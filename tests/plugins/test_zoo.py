"""`python -m games.attach` on the games of EGG's zoo, unedited."""

import json
import pickle
import runpy
import sys

import h5py
import numpy as np
import pytest
import torch

from callbacks import IteratedLearning, ProgressDisplay, ReceiverReset
from compolab.cli import main as compolab
from compolab.engine.egg_scripts import run_game
from compolab.errors import InputError
from compolab.files.runs import RunFolder
from games import attach

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:.*found in sys.modules", "ignore:::egg.*"),
]

SHARED = "--n_epochs 2 --random_seed 3 --no_cuda --vocab_size 6 --batch_size 8"
BASIC = "basic_games.play --n_attributes 2 --n_values 4 --max_len 2 --validation_batch_size 16"
RECO = f"{BASIC} --game_type reco --train_data reco.txt --validation_data reco.txt"
DISCRI = f"{BASIC} --game_type discri --train_data discri.txt --validation_data discri.txt"
COMPO = "--n_attributes 2 --n_values 5 --data_scaler 2 --max_len 2"
OOD = f"compo_vs_generalization_ood.train {COMPO} --hidden 12"
SIGNAL = "signal_game.train --root . --batches_per_epoch 2 --embedding_size 4"
EXTERNAL = "external_game.game --train_data classes.txt --validation_data classes.txt --max_len 2"
# Each game's own flags, and those that the pressure needs there.
ZOO = {
    "reco gs": (f"{RECO} --mode gs", ""),
    "reco rf": (f"{RECO} --mode rf", ""),
    "discri gs": (f"{DISCRI} --mode gs", "--topo_reference meaning"),
    "discri rf": (f"{DISCRI} --mode rf", ""),
    "channel": ("channel.train --n_features 6 --max_len 3 --batches_per_epoch 3", ""),
    "autoenc gs": ("simple_autoenc.train --mode gs --max_len 2 --batches_per_epoch 2", ""),
    "autoenc rf": ("simple_autoenc.train --mode rf --max_len 3 --batches_per_epoch 3", ""),
    "objects": (
        "objects_game.train --perceptual_dimensions [4,4,4] --n_distractors 2 --max_len 2 "
        "--train_samples 24 --validation_samples 16 --test_samples 8",
        "",
    ),
    "compo": (f"compo_vs_generalization.train {COMPO}", ""),
    "ood orig": (f"{OOD} --sender OrigSender --receiver OrigReceiver", ""),
    "ood modif": (f"{OOD} --sender ModifSender --receiver ModifReceiver", "--topo_reference input"),
    "signal": (SIGNAL, "--topo_reference sender.agent.lin1"),
}


@pytest.fixture(autouse=True)
def data(egg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    objects = [f"{a} {b}" for a in range(4) for b in range(4)]
    (tmp_path / "reco.txt").write_text("\n".join(objects))
    classes = (f"{text};{number % 3}" for number, text in enumerate(objects))
    (tmp_path / "classes.txt").write_text("\n".join(classes))
    trials = (f"{objects[i]} . {objects[i - 5]} . {i % 2}" for i in range(16))
    (tmp_path / "discri.txt").write_text("\n".join(trials))
    (features := tmp_path / "train").mkdir()
    with h5py.File(features / "ours_images_single_sm0.h5", "w") as file:
        file["features"] = np.random.default_rng(0).random((12, 4096), np.float32)
    for name in ("single", "paths"):
        (features / f"ours_images_{name}_sm0.objects").write_bytes(pickle.dumps(np.arange(12) // 2))


def words(game, flags=""):
    module, *own = game.split()
    return [f"egg.zoo.{module}", *SHARED.split(), *own, *flags.split()]


def records(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


@pytest.fixture
def run(capsys):
    def attached(params):
        attach.main(params)
        out, attached.notes = capsys.readouterr()
        return records(out)

    return attached


def validations(lines):
    return [line for line in lines if line.get("mode") == "test"]


@pytest.mark.parametrize(("game", "reference"), ZOO.values(), ids=ZOO)
def test_a_game_keeps_its_numbers_until_noise_or_pressure_is_asked_for(
    run, capsys, monkeypatch, game, reference
):
    monkeypatch.setattr(sys, "argv", words(game))
    with monkeypatch.context() as patched:  # By itself, `channel` fails to print its last line.
        patched.setattr(json.JSONEncoder, "default", lambda _, value: value.item())
        runpy.run_module(sys.argv[0], run_name="__main__")
    plain = records(capsys.readouterr().out)
    quiet = run(words(game, reference))
    kept = [{key: line[key] for key in own} for own, line in zip(plain, quiet, strict=True)]
    assert json.dumps(kept) == json.dumps(plain)

    def losses(lines):
        return [line["loss"] for line in lines if "loss" in line]

    for flags in ("--noise 0.5", "--ct 1"):
        first, last = validations(lines := run(words(game, f"{reference} {flags}")))
        assert losses(lines) != losses(quiet)
        assert list(first) == list(last) and {"entropy", "topo_pearson"} <= set(last)
        assert run.notes.count("note: the sender is") == 1


@pytest.mark.parametrize("name", ["reco gs", "discri rf", "objects", "compo"])
def test_measure_finds_in_the_folder_what_was_logged(run, capsys, tmp_path, name):
    last = validations(run(words(ZOO[name][0], "--n_epochs 1 --vocab_size 40 --out_dir out")))[-1]
    compolab(["measure", "out", "--json", "--permutations", "0"])
    measured = json.loads(capsys.readouterr().out)
    assert last["entropy"] > 0
    for metric in ("topsim", "posdis", "entropy"):
        assert measured["metrics"][metric]["value"] == pytest.approx(last[metric])
    with pytest.raises(InputError, match="holds a run"):
        run(words(ZOO[name][0], "--out_dir out"))


def test_topsim_is_the_one_that_the_game_itself_reports(run):
    lines = run(words(ZOO["compo"][0], "--noise 0.1 --ct 0.1"))
    (own,) = [line for line in lines if "topographic_sim" in line]
    assert validations(lines)[-1]["topsim"] == pytest.approx(own["topographic_sim"], abs=1e-6)
    assert "RnnSenderReinforce in PlusOneWrapper" in run.notes and "no EOS" in run.notes


def test_without_meanings_only_the_messages_are_scored(run):
    last = validations(run(words(SIGNAL, "--noise 0.1")))[-1]
    assert "entropy" in last and "topsim" not in last and "no meanings were found" in run.notes


def test_a_game_that_prints_no_json_gets_a_line_of_ours(run):
    first, last = run(words(EXTERNAL, "--noise 0.1 --ct 0.1"))
    assert (first["epoch"], last["epoch"]) == (1, 2) and {"acc", "topsim"} <= set(last)


def test_broken_probes_neither_fail_a_solved_game_nor_enter_its_log(
    egg, capsys, monkeypatch, tmp_path
):
    def solved(_loss, _input, message, _receiver_input, output, *_):
        return output.sum(1), dict.fromkeys(["acc", "acc_or"], torch.ones(len(message)))

    def build(self, sender, receiver, loss, **options):
        type(loss).forward = solved  # The class is defined anew for each run of the script.
        original(self, sender, receiver, loss, **options)

    original = egg.SenderReceiverRnnReinforce.__init__
    monkeypatch.setattr(egg.SenderReceiverRnnReinforce, "__init__", build)
    RunFolder(tmp_path).start({"game": "compo", "options": {}})
    attach.main(words(ZOO["compo"][0], "--noise 0.1"), swept=tmp_path)
    kept, aside = capsys.readouterr()
    assert kept.count("uniform holdout") == aside.count("uniform holdout") == 1
    assert "warning: training finished" in aside and (tmp_path / "language.csv").is_file()


def test_an_egg_game_resumes_and_repeats_no_line(run, tmp_path):
    flags = "--noise 0.1 --out_dir out --checkpoint_dir saved --checkpoint_freq 1"
    run(words(ZOO["compo"][0], flags))
    run(words(ZOO["compo"][0], f"{flags} --n_epochs 3 --load_from_checkpoint saved/1.tar"))
    log = records((tmp_path / "out/metrics.jsonl").read_text())
    assert [line["epoch"] for line in log] == [1, 2, 3]


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_no_second_start_overwrites_a_finished_run(run, tmp_path, monkeypatch):
    (tmp_path / "saved").mkdir()
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    flags = "--noise 0.1 --out_dir out --checkpoint_dir saved --checkpoint_freq 1 --preemptable"
    run(words(ZOO["autoenc rf"][0], flags))
    before = files_of(tmp_path / "out")
    for more, cause in [
        ("--random_seed 4", "--random_seed 3"),
        ("--noise 0.2", "--noise 0.1"),
        ("--n_epochs 1", "raise --n_epochs"),
        ("--fp16", "loss scale"),
    ]:
        with pytest.raises(InputError, match=cause):
            run(words(ZOO["autoenc rf"][0], f"{flags} {more}"))
    run(words(ZOO["autoenc rf"][0], flags))  # A requeued job finds nothing left to do.
    monkeypatch.delenv("SLURM_JOB_ID")  # Outside Slurm, EGG starts afresh.
    for more in ("", "--random_seed 4"):
        with pytest.raises(InputError, match="holds a run"):
            run(words(ZOO["autoenc rf"][0], f"{flags} {more}"))
    assert files_of(tmp_path / "out") == before


def test_distributed_training_is_refused_before_the_game_starts(monkeypatch, tmp_path):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(InputError, match="a run takes one process"):
        attach.main(words(ZOO["channel"][0], "--out_dir out"))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["reco gs", "channel", "compo"])
def test_plugins_are_named_by_flags_and_bring_their_own(run, tmp_path, name):
    flags = "--noise 0.3 --channel burst --burst_length 2 --loss uniform_symbols --weight 0.5"
    flags += " --metric compolab.metrics:topsim --out_dir out"
    last = validations(run(words(ZOO[name][0], flags)))[-1]
    options = RunFolder(tmp_path / "out").config()["options"]
    assert (options["burst_length"], options["weight"]) == (2, 0.5)
    assert {"burst_length", "weight", "noise"} <= attach.flag_names(flags.split())
    assert last["uniform_symbols"] > 0 and last["symbols_changed"] == pytest.approx(0.3, abs=0.05)
    assert json.dumps(last["metrics_topsim"]) == json.dumps(last["topsim"])


@pytest.mark.parametrize(("flags", "share"), [("", 1), ("--noise_eos protect", 0)])
def test_the_log_has_the_share_of_symbols_that_noise_changes(run, tmp_path, flags, share):
    (tmp_path / "ends.py").write_text(
        "import torch, channels\n"
        "class Ends(channels.Channel):\n"
        "    def forward(self, message):\n"
        "        is_eos = message[..., :1] == 1\n"
        "        return torch.eye(self.vocab_size)[is_eos.squeeze(-1).long()]\n"
    )
    lines = run(words(ZOO["channel"][0], f"--channel ends:Ends --noise 1 {flags}"))
    assert validations(lines)[-1]["symbols_changed"] == share


def test_a_warm_up_resumes_on_a_loader_of_the_zoo_that_has_no_length(run):
    def resumed(flags):
        flags += " --load_from_checkpoint saved/1.tar"
        return validations(run(words(ZOO["autoenc rf"][0], flags)))[-1]["sender_entropy"]

    run(words(ZOO["autoenc rf"][0], "--n_epochs 1 --checkpoint_dir saved --checkpoint_freq 1"))
    assert resumed("--noise 0.9 --noise_warmup 3") == resumed("--noise 0.9") != resumed("")


@pytest.mark.parametrize("name", ["channel", "compo"])
def test_the_other_callbacks_work_in_the_zoo(capsys, name):
    def final_loss(*callbacks):
        module, *flags = words(ZOO[name][0])
        run_game(module, flags, lambda trainer: trainer["callbacks"].extend(callbacks))
        return validations(records(capsys.readouterr().out))[-1]["loss"]

    plain = final_loss()
    assert final_loss(ReceiverReset(100), ProgressDisplay(2)) == plain
    iterated = IteratedLearning(4, imitation_updates=2, receiver_updates=1)
    assert len({plain, final_loss(ReceiverReset(4)), final_loss(iterated)}) == 3


SCRIPT = """
import argparse, torch
from egg.core import Trainer, init
from egg.zoo.compo_vs_generalization.archs import Freezer
from own_parts import egg_games, games

def main(params):
    parser = argparse.ArgumentParser()
    parser.add_argument("--noise", default="unset")
    print('{"own_noise": "%s"}' % init(parser, params).noise)
    game, probe = egg_games.game("gru_reinforce"), egg_games.game("gru_reinforce")
    probe.sender = Freezer(probe.sender)
    for each, trained in ((game, game), (probe, probe.receiver), (game, game)):
        optimizer = torch.optim.Adam(trained.parameters())
        trainer = Trainer(each, optimizer, [egg_games.batch()], None, [egg_games.batch(1)])
        trainer.train(1)
        games.append(trainer.game)
"""


def test_a_script_of_several_trainers_with_a_noise_flag_of_its_own(
    egg, run, egg_games, tmp_path, monkeypatch
):
    (tmp_path / "mine.py").write_text(SCRIPT)
    parts = type(sys)("own_parts")
    parts.egg_games, parts.games = egg_games, []
    monkeypatch.setitem(sys.modules, "own_parts", parts)
    build = egg.Trainer.__init__
    own, *scored = run(["mine.py", "--noise", "0.2", "--ct=1", "--", "--noise", "loud"])
    first, probe, again = parts.games
    assert own == {"own_noise": "loud"} and "went to the plugins" in run.notes
    assert len(scored) == 2 and all("topsim" in line for line in scored)
    assert again.ct == 1 and again.sender is first.sender and first.sender.channel.noise == 0.2
    assert isinstance(first.sender.wrapped, egg.RnnSenderReinforce)
    assert type(probe.sender).__name__ == "Freezer" and egg.Trainer.__init__ is build


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ([], "MODULE comes first"),
        (["no_such.game"], "can't load the game"),
        (["no_such_game"], "there is no module"),
        (["nowhere.py"], "there is no script"),
        (["egg.zoo.channel"], "is a package"),
        (["games.reconstruction"], "has these plugins already"),
        (["needy.py"], "imports no_such_library, which is not installed"),
        (["egg.zoo.channel.archs"], "built no egg.core.Trainer"),
        (words(SIGNAL, "--noise 2"), "--noise: must be a number from 0 to 1"),
        (words(SIGNAL, "--ct nan"), "--ct: must be a number from 0"),
        (words(SIGNAL, "--loss xent"), "game's own goes after --"),
        (words(SIGNAL, "--ct 1"), "give --topo_reference"),
        (words(SIGNAL, "--ct 1 --topo_reference lin1"), "or a layer: sender.agent.lin1"),
        (words(SIGNAL, "--meanings sender_input"), "holds no attributes"),
        (words(ZOO["channel"][0], "--channel_vocab_size 9"), "vocab_size 9, but the sender has 6"),
    ],
)
def test_mistakes_are_named(tmp_path, params, cause):
    (tmp_path / "needy.py").write_text("import no_such_library")
    with pytest.raises(InputError, match=cause):
        attach.main(params)


@pytest.mark.parametrize(
    "game",
    [
        ZOO["compo"][0],
        ZOO["ood orig"][0],
        "compositional_efficiency.discrete --language identity --n_v 6",
        "compositional_efficiency.continuous --n_points 64",
    ],
)
def test_a_fixed_length_game_never_receives_an_eos(run, monkeypatch, egg, game):
    heard, forward = [], egg.RnnReceiverDeterministic.forward

    def listen(self, message, *rest):
        heard.append(message)
        return forward(self, message, *rest)

    monkeypatch.setattr(egg.RnnReceiverDeterministic, "forward", listen)
    noisy = run(words(game, "--noise 0.9"))
    assert torch.cat(heard).unique().tolist() == [1, 2, 3, 4, 5, 6]
    assert validations(noisy)[-1]["loss"] != validations(run(words(game)))[-1]["loss"]
