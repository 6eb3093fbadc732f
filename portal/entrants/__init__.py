"""Who answers in a submission. No other code asks which kind of entrant it has before it."""

from collections.abc import Callable

from sqlalchemy import ColumnElement

from evaluator.challenge.config import Task
from portal.entrants.base import Entrant, HubEntrant
from portal.entrants.endpoint import ApiEndpoint
from portal.entrants.hub_model import HubModel
from portal.entrants.ready import BlindBaseline, Reported, RunFile
from portal.entrants.script import Script
from portal.store.tables import Submission

ENTRANTS: dict[str, Entrant] = {
    entrant.source: entrant
    for entrant in (Script(), HubModel(), ApiEndpoint(), RunFile(), BlindBaseline(), Reported())
}


def entrant_of(source: str) -> Entrant:
    return ENTRANTS[source]


def hub_entrants(task: Task) -> list[HubEntrant]:
    """Those that the task accepts, in the order in which a repo is tried as each."""
    accepted = (entrant for entrant in ENTRANTS.values() if entrant.source in task.accepts)
    return [entrant for entrant in accepted if isinstance(entrant, HubEntrant)]


def whose_entrant(has_trait: Callable[[Entrant], bool]) -> ColumnElement[bool]:
    """For a query of submissions."""
    return Submission.source.in_([source for source, entrant in ENTRANTS.items() if has_trait(entrant)])
