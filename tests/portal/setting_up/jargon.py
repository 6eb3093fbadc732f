"""What no message in a browser may name."""

import re

from evaluator.challenge.config import Config, Task
from evaluator.challenge.rules import Phase, Quota, RegistrationRules
from evaluator.limits import Limits

# A key of one word is a plain word too.
_KEYS = [
    key
    for table in (Config, Task, Phase, Quota, RegistrationRules, Limits)
    for key in table.model_fields
    if "_" in key
]
_JARGON = re.compile(
    "|".join(
        [
            r"(?<![\w-])--[a-z]\w+",
            r"\bmedvqa (?:import|serve|lock|deploy|restore|init|audit)\b",
            r"(?<![\w/:.])/(?:tmp|home|var|root|usr|srv|data)/\S+",
            r"\bchallenge\.toml\b",
            r"\b(?:tasks|phases|pages|metrics)(?:\[\d|\.\d)",
            rf"\b(?:{'|'.join(_KEYS)})\b",
            r"\bMEDVQA_\w+",
        ]
    )
)


def jargon_in(text):
    return _JARGON.findall(text)
