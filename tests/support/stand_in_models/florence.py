"""Stands in for Florence-2's own code, with the same imports."""

import torch
from einops import reduce
from timm.layers import DropPath
from transformers import BatchFeature, PreTrainedModel, ProcessorMixin

from .florence_configuration import BrightnessConfig


class BrightnessModel(PreTrainedModel):
    """Its weights say which token answers for a dark image, and which for a light one."""

    config_class = BrightnessConfig

    def __init__(self, config):
        super().__init__(config)
        self.drop = DropPath()
        self.tokens = torch.nn.Parameter(torch.zeros(2))

    def generate(self, input_ids, pixel_values, **_):
        is_light = reduce(self.drop(pixel_values), "image colour y x -> image 1", "mean") > 0
        return self.tokens[is_light.long()].long()


class BrightnessProcessor(ProcessorMixin):
    attributes = ["image_processor", "tokenizer"]  # noqa: RUF012
    image_processor_class = "CLIPImageProcessor"
    tokenizer_class = "AutoTokenizer"

    def __init__(self, image_processor, tokenizer):
        super().__init__(image_processor, tokenizer)

    def __call__(self, text, images, return_tensors, padding):
        words = self.tokenizer(text, return_tensors=return_tensors, padding=padding)
        return BatchFeature({**words, **self.image_processor(images, return_tensors=return_tensors)})
