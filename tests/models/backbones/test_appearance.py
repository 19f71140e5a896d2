import numpy as np
import pytest
import torch
from transformers import SiglipConfig, SiglipModel

from oddframe.models.backbones import siglip_graph
from oddframe.models.backbones.appearance import (
    AppearanceModel,
    SearchModelError,
    cut_thing,
    find_search_model,
)
from oddframe.models.core.types import WHOLE
from oddframe.models.video.files import read_clips
from oddframe.models.video.jpeg import decode_image, encode_jpeg, frame_picture
from support.data import footage
from support.search import search_model_folder


def test_the_int8_graphs_agree_with_the_published_model():
    folder, box = search_model_folder(), (0.3, 0.2, 0.7, 0.8)
    jpeg = encode_jpeg(frame_picture(next(read_clips(footage("walkers/walkers.mp4"))).frames[0]))
    config = SiglipConfig(text_config={"vocab_size": 256_000})
    model, published = AppearanceModel(), SiglipModel.from_pretrained(folder, config=config)
    cuts = [cut_thing(decode_image(jpeg), box, square=each) for each in (True, False)]
    pixels = torch.tensor(np.stack(cuts)).permute(0, 3, 1, 2) / 127.5 - 1
    ids = siglip_graph.tokenizer(folder).encode("a photo of a red van.").ids

    with torch.no_grad():
        theirs = published(input_ids=torch.tensor([ids]), pixel_values=pixels)

    picture = torch.nn.functional.normalize(theirs.image_embeds.sum(0), dim=0).numpy()
    assert model.thing(jpeg, box)[0] @ picture > 0.97 > model.thing(jpeg, WHOLE)[0] @ picture
    assert model.sentence("A red van.") @ theirs.text_embeds[0].numpy() > 0.98


def test_a_folder_without_the_model_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(SearchModelError, match="search_model"):
        find_search_model(str(tmp_path))
