"""Asks any image-text model of transformers.

The `any_model` starter ships this file, so it imports nothing of ours, and `medvqa eval` agrees with it.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

_SLICES_A_SIDE = 3
_SLICE_PIXELS = 336
_IMAGE_TOKEN = re.compile(r"(?i)<\|?/?(?:image|img|video)(?:[ _]?(\d+)|_pad)?\|?>|<start_of_image>|\[IMG\]")


@dataclass(frozen=True)
class Settings:
    model: str
    dtype: str = "auto"
    batch_size: int = 4
    max_new_tokens: int = 64
    processor_options: Mapping[str, Any] = field(default_factory=dict)
    trust_remote_code: bool = False
    # For CT: level and width in Hounsfield units. These suit the abdomen's soft tissue.
    window: Sequence[float] = (40, 400)


def prompt_for(question: str, options: Mapping[str, str] | None) -> str:
    # Data sets mark the image's place as LLaVA does, and the processor adds its own mark.
    question = _IMAGE_TOKEN.sub(lambda mark: f" image {mark[1]} " if mark[1] else "", question).strip()
    if not options:
        return f"{question}\nAnswer briefly."
    # Some benchmarks have the options in the question already.
    listed = [f"{letter}. {text}" for letter, text in options.items() if f"{letter}: {text}" not in question]
    return "\n".join([question, *listed, f"Answer with one letter: {', '.join(options)}."])


def load_scans(paths: Sequence[Path], window: Sequence[float]) -> list[Image.Image]:
    """Of a long stack or a video, evenly spaced pages."""
    return [_load(paths[page], window) for page in _spread(len(paths), min(len(paths), _SLICES_A_SIDE**2))]


def _load(path: Path, window: Sequence[float]) -> Image.Image:
    if path.name.endswith(".nii.gz"):
        return _slices(path, *window)
    with Image.open(path) as image:
        return image.convert("RGB")


def tiled(images: Sequence[Image.Image]) -> Image.Image:
    """For a model that takes one image."""
    if len(images) == 1:
        return images[0]
    columns = math.ceil(math.sqrt(len(images)))
    sheet = Image.new("RGB", (columns * _SLICE_PIXELS, math.ceil(len(images) / columns) * _SLICE_PIXELS))
    for number, image in enumerate(images):
        corner = number % columns * _SLICE_PIXELS, number // columns * _SLICE_PIXELS
        sheet.paste(ImageOps.pad(image, (_SLICE_PIXELS,) * 2), corner)
    return sheet


# A scan's questions come one after another, so it is read once.
@lru_cache(maxsize=2)
def _slices(path: Path, level: float, width: float) -> Image.Image:
    """Evenly spaced axial slices from head to foot, of each volume in the file, tiled for any model."""
    import nibabel

    image: Any = nibabel.as_closest_canonical(nibabel.load(path))
    voxels = np.atleast_3d(image.get_fdata(dtype=np.float32))
    voxels = voxels.reshape(*voxels.shape[:3], -1)
    volumes = _spread(voxels.shape[3], min(voxels.shape[3], _SLICES_A_SIDE**2))
    depths = _spread(voxels.shape[2], _SLICES_A_SIDE**2 // len(volumes))[::-1]
    planes = (voxels[::-1, ::-1, depth, volume].T for volume in volumes for depth in depths)
    shades = (((plane - level) / width + 0.5).clip(0, 1) for plane in planes)
    return tiled([Image.fromarray((plane * 255).astype(np.uint8)).convert("RGB") for plane in shades])


def _spread(total: int, count: int) -> list[int]:
    return [int(total * (number + 0.5) / count) for number in range(count)]


class Answerer:
    def __init__(self, settings: Settings) -> None:
        import torch
        import transformers

        self._settings, trust = settings, {"trust_remote_code": settings.trust_remote_code}
        device = "cuda" if torch.cuda.is_available() else "cpu"
        # Half precision is slow on most processors.
        dtype = "float32" if settings.dtype == "auto" and device == "cpu" else settings.dtype
        config = transformers.AutoConfig.from_pretrained(settings.model, **trust)
        is_reader = "ForQuestionAnswering" in str(config.architectures)
        loader = (
            transformers.AutoModelForVisualQuestionAnswering
            if is_reader
            else transformers.AutoModelForImageTextToText
        )
        self._model = loader.from_pretrained(settings.model, dtype=dtype, **trust).to(device).eval()
        self._processor = transformers.AutoProcessor.from_pretrained(
            settings.model, **trust, **settings.processor_options
        )
        if not (is_reader or config.is_encoder_decoder):
            # The reply continues the prompt, so no padding may stand between them.
            self._processor.tokenizer.padding_side = "left"

    def reply(self, images: Sequence[Sequence[Image.Image]], prompts: Sequence[str]) -> list[str]:
        processor, model = self._processor, self._model
        if getattr(processor, "chat_template", None):
            contents = (
                [*({"type": "image", "image": image} for image in own), {"type": "text", "text": prompt}]
                for own, prompt in zip(images, prompts, strict=True)
            )
            chats = [[{"role": "user", "content": content}] for content in contents]
            inputs = processor.apply_chat_template(
                chats,
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                processor_kwargs={"padding": True},
            )
        else:
            inputs = processor(
                images=list(map(tiled, images)), text=list(prompts), padding=True, return_tensors="pt"
            )
        inputs = inputs.to(model.device).to(model.dtype)
        tokens = model.generate(**inputs, max_new_tokens=self._settings.max_new_tokens, do_sample=False)
        asked = inputs["input_ids"]
        if tokens[:, : asked.shape[1]].equal(asked):
            tokens = tokens[:, asked.shape[1] :]
        return [text.strip() for text in processor.batch_decode(tokens, skip_special_tokens=True)]
