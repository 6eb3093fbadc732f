"""What turns images into the arrays that metrics read."""

import hashlib
import json
import os
import tempfile
from collections.abc import Sequence
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from PIL import Image

from evaluator.arrays import np
from evaluator.errors import InputError, first_few
from evaluator.messages import OnServer

USUAL_ENCODER = "facebook/dinov2-small"
VISION_FIX = OnServer("Install the extra: pip install '.[vision]' in the checkout, or medvqa-portal[vision].")
# The start of the checksum of the Inception weights of 2015-12-05, which published FID values use.
_STANDARD_INCEPTION = "6726825d"
_THUMBNAIL_SIDE = 128


class Encoder(Protocol):
    def encode(self, images: Sequence[Image.Image]) -> Any:
        """One row for each RGB image."""


def has_vision() -> bool:
    return bool(find_spec("torch") and find_spec("transformers"))


def _device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


class Thumbnails:
    def encode(self, images: Sequence[Image.Image]) -> Any:
        size = _THUMBNAIL_SIDE, _THUMBNAIL_SIDE
        return np.stack([np.asarray(image.resize(size, Image.Resampling.LANCZOS)) for image in images])


class ClassToken:
    """The first token of a vision transformer's last hidden state, as the GI challenge takes it."""

    def __init__(self, model: str, revision: str | None) -> None:
        self._model, self._revision = model, revision

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import transformers

        transformers.logging.disable_progress_bar()
        try:
            # Pillow's resizing, whether or not torchvision is installed, so that machines agree.
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "preprocessor_config.json").write_text(self._preprocessing())
                processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
            model, loading = transformers.AutoModel.from_pretrained(
                self._model, revision=self._revision, output_loading_info=True
            )
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"The encoder {self._model} cannot be loaded: {cause}") from None
        tower = "vision_model." if hasattr(model, "vision_model") else ""
        # The library would fill them with random numbers.
        if lacking := sorted(
            key for key in loading["missing_keys"] if key.startswith(tower) and "pooler" not in key
        ):
            raise InputError(f"The encoder {self._model} has no weights for {first_few(lacking, 3)}.")
        return processor, getattr(model, "vision_model", model).float().to(_device()).eval()

    def _preprocessing(self) -> str:
        """Older models name a feature extractor, which is an image processor by now, or name nothing."""
        import transformers

        settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(
            self._model, revision=self._revision
        )
        old = settings.pop("feature_extractor_type", "")
        name = settings.get("image_processor_type") or old
        if not name:
            kind = transformers.AutoConfig.from_pretrained(self._model, revision=self._revision).model_type
            name = "CLIPImageProcessor" if kind.startswith("clip") else "ViTImageProcessor"
        return json.dumps(
            settings | {"image_processor_type": name.replace("FeatureExtractor", "ImageProcessor")}
        )

    def encode(self, images: Sequence[Image.Image]) -> Any:
        import torch

        processor, model = self._loaded
        pixels = processor(images=list(images), return_tensors="pt")["pixel_values"].to(_device())
        with torch.inference_mode():
            return model(pixel_values=pixels).last_hidden_state[:, 0].cpu().numpy()


class Inception:
    @cached_property
    def _model(self) -> Any:
        from torch_fidelity import FeatureExtractorInceptionV3
        from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3

        fix = OnServer(f"Download {URL_INCEPTION_V3} and name the file in MEDVQA_INCEPTION_WEIGHTS.")
        weights = os.environ.get("MEDVQA_INCEPTION_WEIGHTS")
        if weights and hashlib.sha256(Path(weights).read_bytes()).hexdigest()[:8] != _STANDARD_INCEPTION:
            raise InputError(Path(weights), " is not the standard Inception, so it cannot give an FID. ", fix)
        try:
            return FeatureExtractorInceptionV3("inception", ["2048"], weights or None).to(_device())
        except OSError as error:
            raise InputError(f"The weights for FID cannot be fetched ({error}). ", fix) from None

    def encode(self, images: Sequence[Image.Image]) -> Any:
        import torch

        # One at a time, since the library does the resizing and sizes may differ.
        tensors = (torch.from_numpy(np.array(image)).permute(2, 0, 1)[None].to(_device()) for image in images)
        with torch.inference_mode():
            return torch.cat([self._model(tensor)[0] for tensor in tensors]).cpu().numpy()


@cache
def load_encoder(reads: str, pinned: str = "") -> Encoder:
    """`pinned` is `model@commit`, or a folder."""
    if reads == "pixels":
        return Thumbnails()
    if not has_vision() or (reads == "inception" and not find_spec("torch_fidelity")):
        raise InputError("The metrics of generated images need torch. ", VISION_FIX)
    model, _, revision = pinned.partition("@")
    return Inception() if reads == "inception" else ClassToken(model, revision or None)
