"""What a test needs beside the checkout. Users may lack it; CI may not."""

import json
import os
from pathlib import Path

import pytest

SCORING = Path(__file__).resolve().parents[3] / "shared" / "scoring"


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def golden_cases(*, images):
    """Parameters for a test that also takes `scoring_data`, which skips or fails it where there are none."""
    if not SCORING.is_dir():
        return [None]
    cases = json.loads((SCORING / "golden/index.json").read_text())
    return [
        pytest.param(case, id=f"{case['competition']}-{case['task']}-{case['case']}")
        for case in cases
        if ("real_mapping" in case) == images
    ]
