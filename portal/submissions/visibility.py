"""What of a result an actor may see on leaderboards and in lists of submissions."""

import math

from sqlalchemy import ColumnElement, true

from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.store.tables import Score

# A script can choose its run time, so every digit shown could carry hidden data out.
_RUN_TIME_STEP = 10


def visible_scores(actor: Actor) -> ColumnElement[bool]:
    """Others get private scores only from a release."""
    return true() if actor.is_organizer else Score.split == Split.PUBLIC


def rounded_run_time(seconds: float) -> int:
    return _RUN_TIME_STEP * max(1, math.ceil(seconds / _RUN_TIME_STEP))
