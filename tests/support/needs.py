"""What a test needs beside the checkout. Users may lack it; CI may not."""

import os
from pathlib import Path

import pytest

SCORING = Path(__file__).resolve().parents[3] / "shared" / "scoring"


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
