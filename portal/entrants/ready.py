"""Entrants that no runner has to run."""

from portal.entrants.base import Entrant
from portal.store.tables import Submission


class RunFile(Entrant):
    source, tag, tone = "file", "uploaded", "warning"
    has_seen_inputs = True

    def name(self, submission: Submission) -> str:
        return str(submission.file_name)


class BlindBaseline(Entrant):
    """An organizer's own baseline is not this, but a repo or a file of a baseline team."""

    source, tag = "baseline", "automatic"
    is_automatic = True


class Reported(Entrant):
    """A paper's figures."""

    source, tag, tone = "reported", "reported, not run here", "warning"
    baseline_mark = "(reported)"
    has_predictions = False
