"""Fails on transformers 5 as the configuration of Florence-2 does."""

from transformers import PretrainedConfig


class BrightnessConfig(PretrainedConfig):
    model_type = "brightness"

    def __init__(self, **settings):
        super().__init__(**settings)
        # Until version 5, transformers gave every configuration this attribute.
        self.has_forced_start = self.forced_bos_token_id is not None
