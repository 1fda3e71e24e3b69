"""timm itself, on its tiny test models. Their weights are made up here, and not downloaded."""

import json
import os

import numpy as np
import pytest
import torch
from PIL import Image

from compolab.datasets.backbone import Backbone
from compolab.errors import InputError
from games import load_run, noisy_images, referential

pytestmark = pytest.mark.slow
RESNET, VIT = "test_resnet.r160_in1k", "test_vit.r160_in1k"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Make a model with random weights, which the hub then seems to hold."""
    if not os.environ.get("REQUIRE_TIMM"):
        pytest.importorskip("timm")
    import huggingface_hub
    import timm
    from safetensors.torch import save_file

    def download(repository, file):
        return (tmp_path / repository / file).resolve(strict=True)

    def publish_model(name, seed=0):
        torch.manual_seed(seed)
        model = timm.create_model(name).eval()
        (tmp_path / "timm" / name).mkdir(parents=True, exist_ok=True)
        save_file(model.state_dict(), tmp_path / "timm" / name / "model.safetensors")
        return model

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return publish_model


@pytest.mark.parametrize("name", [RESNET, VIT])
def test_features_are_those_of_timms_own_pipeline(publish, name, random_images):
    model = publish(name)
    from timm.data import create_transform, resolve_model_data_config

    transform = create_transform(
        **resolve_model_data_config(model) | {"crop_pct": 1.0, "interpolation": "bicubic"}
    )
    pictures = [*map(Image.fromarray, random_images(2, 300, 300, 3))]
    inputs = torch.stack([*map(transform, pictures)])
    expected = model.forward_head(model.forward_features(inputs), pre_logits=True).detach()
    np.testing.assert_allclose(Backbone(name)(pictures), expected, atol=1e-4)


@pytest.mark.parametrize("name", [RESNET, VIT])
def test_a_picture_is_seen_whole_whatever_is_beside_it(publish, name):
    publish(name)
    backbone = Backbone(name)
    tall, wide = Image.new("RGB", (100, 400), "blue"), Image.new("L", (900, 1))
    marked = tall.copy()
    marked.paste("red", (0, 0, 100, 30))  # A centre crop would lose this.
    together = backbone([tall, wide, marked])
    alone = np.concatenate([backbone([each]) for each in (tall, wide, marked)])
    np.testing.assert_allclose(together, alone, atol=1e-5)
    assert abs(together[0] - together[2]).max() > 1e-3


@pytest.mark.parametrize(
    ("name", "side", "cause"),
    [
        ("hf-hub:me/model", None, "timm's own models"),
        ("local-dir:.", None, "timm's own models"),
        ("resnet18.nothing", None, "not in timm.list_pretrained"),
        ("resnet18", None, "can't get model.safetensors"),
        (VIT, 64, "drop --vision_size"),
    ],
)
def test_other_models_are_refused(publish, name, side, cause):
    publish(VIT)
    with pytest.raises(InputError, match=cause):
        Backbone(name, side)


@pytest.mark.parametrize("game", [noisy_images, referential])
def test_a_stored_run_describes_new_pictures(game, publish, cards, card_pattern, tmp_path):
    publish(RESNET)
    flags = f"--vision timm:{RESNET} --vision_size 64 --random_seed 1 --updates_per_epoch 300"
    paths = ["--dataset", str(cards), "--out_dir", str(tmp_path / "run")]
    command = [*paths, "--folder_pattern", card_pattern, *flags.split()]
    game.main([*command, "--n_epochs", "1"])
    run, files = load_run(tmp_path / "run"), sorted(cards.glob("*/0.bmp"))
    messages = run.describe(files)
    assert {*map(tuple, messages)} >= {*run.language["message"]} and len(run.language) > 1
    large = Image.open(files[0]).resize((200, 300))
    assert run.describe(large) == run.describe(np.asarray(large)) == messages[0]

    publish(RESNET, seed=1)
    with pytest.raises(InputError, match="other weights"):
        load_run(tmp_path / "run").describe(large)
    config = json.loads((tmp_path / "run/config.json").read_text())
    config["options"]["vision"] = f"timm:local-dir:{tmp_path}"
    (tmp_path / "run/config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="timm's own models"):
        load_run(tmp_path / "run").describe(large)
