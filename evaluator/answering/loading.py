"""Loads a full model, or a peft adapter with its base, and their processor."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import cached_file

from .settings import Settings

_PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")


def load(settings: Settings, *, may_be_blind: bool = False) -> tuple[Any, Any]:
    """Returns the model and its processor. That of a model which takes only text is its tokenizer."""
    trust = {"trust_remote_code": settings.trust_remote_code}
    adapter = _file(settings.model, "adapter_config.json")
    name = json.loads(Path(adapter).read_bytes())["base_model_name_or_path"] if adapter else settings.model
    config = transformers.AutoConfig.from_pretrained(name, **trust)
    gpus = torch.cuda.device_count()
    # Half precision is slow on most processors.
    dtype = "float32" if settings.dtype == "auto" and not gpus else settings.dtype
    spread = {"device_map": "auto"} if gpus > 1 else {}
    model = _loader(config, may_be_blind).from_pretrained(name, dtype=dtype, **spread, **trust)
    if gpus == 1:
        model = model.to("cuda")
    if adapter:
        from peft import PeftModel

        model = PeftModel.from_pretrained(model, settings.model).merge_and_unload()
    has_own_processor = any(_file(settings.model, file) for file in _PROCESSOR_FILES)
    processor = transformers.AutoProcessor.from_pretrained(
        settings.model if has_own_processor else name, **trust, **settings.processor_options
    )
    return model.eval(), processor


def is_reader(config: Any) -> bool:
    """Whether it takes a bare question, as BLIP does, and follows no instruction."""
    return "ForQuestionAnswering" in str(config.architectures)


def _loader(config: Any, may_be_blind: bool) -> Any:
    if is_reader(config):
        return transformers.AutoModelForVisualQuestionAnswering
    own_classes = getattr(config, "auto_map", {})
    if "AutoModelForCausalLM" in own_classes and "AutoModelForImageTextToText" not in own_classes:
        return transformers.AutoModelForCausalLM
    if (
        may_be_blind
        and not own_classes
        and type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    ):
        return transformers.AutoModelForCausalLM
    return transformers.AutoModelForImageTextToText


def _file(model: str, name: str) -> str | None:
    path: str | None = cached_file(
        model,
        name,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    return path
