"""The audit of a running portal's test sets."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future

from evaluator.audit.findings import Audit, audit, auditable_splits
from evaluator.challenge.test_sets import SplitId
from portal.accounts.actors import Actor
from portal.context import Portal

_logger = logging.getLogger(__name__)


def audit_of(portal: Portal, actor: Actor, split_ids: Sequence[SplitId]) -> Future[Audit]:
    actor.require_organizer()
    challenge = portal.challenge

    def work() -> Audit:
        with portal.scorer.apart() as scorer:
            return scorer.call(audit, split_ids, challenge.corrections.get(split_ids[0].task, ()))

    return portal.computations.of(
        ("audit", *((p, challenge.test_set(p).fingerprint) for p in split_ids)), work
    )


def audit_for_report(portal: Portal, actor: Actor, split_id: SplitId) -> Audit | None:
    """Results do not wait on an audit that fails."""
    if split_id not in auditable_splits(portal.challenge, split_id.task, split_id.phase):
        return None
    if error := (found := audit_of(portal, actor, [split_id])).exception():
        _logger.warning("The %s of task %d cannot be audited: %r", split_id, split_id.task, error)
        return None
    return found.result()
