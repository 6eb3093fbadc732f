"""Logs without secrets, whichever library wrote the line or the traceback."""

import logging
import os
import re

_SHAPES = (
    r"\b(?:hf_oauth_[\w.-]+|hf_[A-Za-z0-9]{20,}|mvq_[\w-]{20,})"
    r"|(?<=[?&]token=)[\w-]+|(?<=[?&]code=)[\w-]+|(?<=Bearer )\S+"
)
_SECRET_NAME = re.compile(r"_(SECRET|TOKEN|KEY)$|^MEDVQA_ENDPOINT_KEY")


class Redacting(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        named = (value for name, value in os.environ.items() if _SECRET_NAME.search(name))
        self._secrets = re.compile(
            "|".join([*(re.escape(value) for value in named if len(value) >= 8), _SHAPES])
        )

    def format(self, record: logging.LogRecord) -> str:
        # Late, since it would slow `--help` down.
        from evaluator.errors import is_disk_full

        if record.exc_info and record.exc_info[1] and is_disk_full(record.exc_info[1]):
            return f"{self.formatTime(record)} {record.levelname} The disk is full. Free some space."
        return self._secrets.sub("[secret]", super().format(record))


def hide_progress_bars() -> None:
    """Or each copy of a portal's state would draw some in its log. The Hub's client reads this on import."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Redacting())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
