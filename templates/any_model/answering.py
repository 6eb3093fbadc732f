"""Asks any image-text model of transformers. `medvqa eval` uses this same file, so the two agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

_SLICES_A_SIDE = 3
_SLICE_PIXELS = 336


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
    if not options:
        return f"{question}\nAnswer briefly."
    # Some benchmarks have the options in the question already.
    listed = [f"{letter}. {text}" for letter, text in options.items() if f"{letter}: {text}" not in question]
    return "\n".join([question, *listed, f"Answer with one letter: {', '.join(options)}."])


def load_scan(path: Path, window: Sequence[float]) -> Image.Image:
    if path.name.lower().endswith((".nii", ".nii.gz")):
        return _slices(path, *window)
    with Image.open(path) as image:
        if image.mode.startswith("I"):
            values = np.asarray(image).clip(0, 65535)
            # Scanners often store 12 bits in 16.
            shift = 4 if values.max() < 4096 else 8
            return Image.fromarray((values >> shift).astype(np.uint8)).convert("RGB")
        return ImageOps.exif_transpose(image).convert("RGB")


# A scan's questions come one after another, so it is read once.
@lru_cache(maxsize=2)
def _slices(path: Path, level: float, width: float) -> Image.Image:
    """Evenly spaced axial slices from head to foot, tiled so that any model takes them."""
    import nibabel

    volume: Any = nibabel.as_closest_canonical(nibabel.squeeze_image(nibabel.load(path)))
    voxels, count = volume.get_fdata(dtype=np.float32), _SLICES_A_SIDE**2
    sheet = Image.new("RGB", (_SLICES_A_SIDE * _SLICE_PIXELS,) * 2)
    for number in range(count):
        plane = voxels[::-1, ::-1, int(voxels.shape[2] * (count - number - 0.5) / count)].T
        grey = ((plane - level) / width + 0.5).clip(0, 1) * 255
        tile = ImageOps.pad(Image.fromarray(grey.astype(np.uint8)), (_SLICE_PIXELS,) * 2)
        sheet.paste(tile, (number % _SLICES_A_SIDE * _SLICE_PIXELS, number // _SLICES_A_SIDE * _SLICE_PIXELS))
    return sheet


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

    def reply(self, images: Sequence[Image.Image], prompts: Sequence[str]) -> list[str]:
        processor, model = self._processor, self._model
        if getattr(processor, "chat_template", None):
            chats = [
                [
                    {
                        "role": "user",
                        "content": [{"type": "image", "image": image}, {"type": "text", "text": prompt}],
                    }
                ]
                for image, prompt in zip(images, prompts, strict=True)
            ]
            inputs = processor.apply_chat_template(
                chats,
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                processor_kwargs={"padding": True},
            )
        else:
            inputs = processor(images=list(images), text=list(prompts), padding=True, return_tensors="pt")
        inputs = inputs.to(model.device).to(model.dtype)
        tokens = model.generate(**inputs, max_new_tokens=self._settings.max_new_tokens, do_sample=False)
        asked = inputs["input_ids"]
        if tokens[:, : asked.shape[1]].equal(asked):
            tokens = tokens[:, asked.shape[1] :]
        return [text.strip() for text in processor.batch_decode(tokens, skip_special_tokens=True)]
