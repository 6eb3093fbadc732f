"""BiomedCLIP could be stored in several ways. These are tiny random models, in each of them."""

import json

import numpy as np
import pytest

from evaluator.encoders import ClassToken, has_vision
from evaluator.errors import InputError
from tests.support.images import noise
from tests.support.needs import need

pytestmark = pytest.mark.slow
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VISION = SMALL | {"image_size": 32, "patch_size": 16}
PIXELS = {"size": 32, "crop_size": 32, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}


@pytest.fixture
def models():
    need(has_vision(), "torch is not installed")
    import transformers as t

    both = t.VisionTextDualEncoderConfig.from_vision_text_configs(
        t.ViTConfig(**VISION), t.BertConfig(**SMALL)
    )
    return {
        "vit": lambda: t.ViTModel(t.ViTConfig(**VISION), add_pooling_layer=False),
        "clip": lambda: t.CLIPModel(t.CLIPConfig(vision_config=VISION, text_config=SMALL)),
        "clip's tower": lambda: t.CLIPVisionModel(t.CLIPVisionConfig(**VISION)),
        "two towers": lambda: t.VisionTextDualEncoderModel(both),
    }


@pytest.mark.parametrize(
    ("layout", "named"),
    [
        ("vit", {"image_processor_type": "ViTFeatureExtractor"}),
        ("vit", {"feature_extractor_type": "ViTFeatureExtractor"}),
        ("vit", {}),
        ("clip", {"feature_extractor_type": "CLIPFeatureExtractor", "processor_class": "CLIPProcessor"}),
        ("clip's tower", {"image_processor_type": "CLIPImageProcessor"}),
        ("two towers", {"image_processor_type": "ViTFeatureExtractor"}),
    ],
)
def test_each_layout_gives_its_vision_towers_class_token(models, tmp_path, layout, named):
    import torch

    (model := models[layout]().eval()).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(PIXELS | named))
    image = noise(0).resize((32, 32))
    pixels = torch.tensor((np.asarray(image) / 255 - 0.5) / 0.25).permute(2, 0, 1)[None].float()
    expected = getattr(model, "vision_model", model)(pixel_values=pixels).last_hidden_state[:, 0]
    assert ClassToken(str(tmp_path), None).encode([image]) == pytest.approx(
        expected.detach().numpy(), abs=1e-4
    )


def test_weights_that_do_not_fit_are_refused_and_not_drawn_at_random(models, tmp_path):
    (model := models["vit"]()).save_pretrained(tmp_path)
    model.config.num_hidden_layers = 2
    model.config.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(PIXELS))
    with pytest.raises(InputError, match="has no weights for"):
        ClassToken(str(tmp_path), None).encode([noise(0)])
