import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from transformers import AutoTokenizer, XCLIPModel

from oddframe.models.backbones import xclip_onnx
from oddframe.models.backbones.backbone import Backbone, cut_view
from oddframe.models.backbones.xclip_torch import TorchTower
from oddframe.models.backbones.xclip_weights import FILES, find_weights
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import DEFAULT_BACKBONE
from oddframe.models.core.types import WHOLE
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.files import read_clips
from oddframe.service.bus.wire import decode_clip, encode_clip
from support.data import footage
from support.scenes import clips_of, loaded_engine, replay, walker


@pytest.fixture(scope="module")
def views():
    return [cut_view(clips_of(walker(1.6, seed=seed))[0], WHOLE) for seed in range(2)]


@pytest.fixture(scope="module")
def reference():
    loaded_engine()
    return Engine(device="reference")


def cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def real_clips():
    paths = sorted(footage("fights").glob("*/*.mp4"))[::30]
    return [next(read_clips(path)) for path in paths]


def values(engine, clips):
    return np.array([[s.value for s in replay(engine, [c], "events", "prompts")] for c in clips])


def doubled(views):
    return [view[1::2].repeat(2, axis=0) for view in views]


def test_int8_embeddings_follow_fp32_on_every_second_frame(views, reference):
    exact = reference.load_backbone().embed_views(doubled(views))

    assert cosines(loaded_engine().load_backbone().embed_views(views), exact).min() > 0.985


def test_int8_and_jpeg_transport_keep_scores_within_the_stated_tolerance(reference):
    clips = real_clips()
    served = values(loaded_engine(), clips)

    moved = np.abs(served - values(reference, clips))
    assert (moved.mean() < 0.08, moved.max() < 0.25) == (True, True)
    sent = [decode_clip(encode_clip(clip)) for clip in clips]
    assert np.abs(served - values(loaded_engine(), sent)).mean() < 0.05


def test_sentences_match_the_published_model():
    sentences = ["A person, falling!", "ein Hund 🐕", "word " * 40, "!?" * 100]
    ours = loaded_engine().load_backbone().embed_sentences(sentences)

    folder = find_weights(DEFAULT_BACKBONE).folder
    model, tokenizer = XCLIPModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(sentences, padding=True, truncation=True, max_length=77, return_tensors="pt")
    theirs = model.text_projection(model.text_model(**tokens).pooler_output).detach().numpy()
    assert cosines(ours, theirs).min() > 0.9999


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_half_precision_in_a_batch_follows_fp32(views, reference, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    half = TorchTower(find_weights(DEFAULT_BACKBONE), device, torch.float16).embed(views)

    assert cosines(half, reference.load_backbone().embed_views(views)).min() > 0.999


def test_a_damaged_cache_is_rebuilt_and_seven_bit_weights_hold_up(
    views, reference, tmp_path, monkeypatch
):
    weights = find_weights(DEFAULT_BACKBONE)
    monkeypatch.setattr(xclip_onnx, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(xclip_onnx, "weight_levels", lambda: 63)
    cached = tmp_path / f"xclip-{weights.fingerprint()}-w63-v{xclip_onnx.GRAPH_VERSION}.onnx"
    cached.write_bytes(b"half a model")

    embedded = xclip_onnx.OnnxTower(weights).embed(views)

    assert cached.stat().st_size > 10**8
    assert cosines(embedded, reference.load_backbone().embed_views(doubled(views))).min() > 0.98


def test_a_folder_that_is_not_the_model_is_explained(tmp_path):
    with pytest.raises(UserError, match=r"lacks config\.json"):
        find_weights(str(tmp_path))
    for name in FILES:
        (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match="cannot be read"):
        find_weights(str(tmp_path))
    patches = {"vision_model.embeddings.patch_embedding.weight": np.zeros((768, 3, 16, 16), "f4")}
    save_file(patches, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="32-pixel patches"):
        find_weights(str(tmp_path))


def test_a_device_that_is_not_there_is_explained():
    with pytest.raises(UserError, match="no device 'cuda:99'"):
        Backbone(DEFAULT_BACKBONE, "cuda:99")
