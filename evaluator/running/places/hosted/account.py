"""The Hub account that pays for machines. What it has spent is read from the Hub, so no crash forgets it."""

import hashlib
import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import httpx2
from huggingface_hub import HfApi, JobHardwareInfo, JobInfo, errors, get_session

from evaluator.errors import Failed, InputError, Reason
from evaluator.hub import own_words

VM_LABEL = "medvqa-vm"
_UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
_ENDED = ("COMPLETED", "ERROR", "DELETED", "CANCELED")
_REFUSALS = {401: Reason.TOKEN_REFUSED, 402: Reason.ALLOWANCE_SPENT, 403: Reason.TOKEN_REFUSED}
_API_SECONDS = 120
_USABLE_MB_A_GB = 850


@dataclass
class Account:
    token: str = field(repr=False)
    flavor: str
    # Whose credit it is, if not the token's user's.
    namespace: str | None
    # What the budget belongs to, and which of its runners this is.
    challenge: str
    runner: str
    # The labels of the machines that jobs are using.
    in_use: set[str] = field(default_factory=set)

    @property
    def labels(self) -> dict[str, str]:
        names = {"medvqa-challenge": self.challenge, "medvqa-runner": self.runner}
        return {label: hashlib.sha256(name.encode()).hexdigest()[:16] for label, name in names.items()}

    def check(self, memory_mb: int = 0) -> None:
        if not (offer := self._offers.get(self.flavor)):
            raise InputError(f"The Hub has no flavor {self.flavor!r}. It has {', '.join(self._offers)}.")
        # The kernel would end a script that keeps to its limit.
        if (found := re.fullmatch(r"(\d+) ?GB", offer.ram)) and int(found[1]) * _USABLE_MB_A_GB < memory_mb:
            raise InputError(
                f"{self.flavor} has {offer.ram} of memory. Choose a larger flavor, or lower limits.memory_mb "
                f"from {memory_mb:,} to {int(found[1]) * _USABLE_MB_A_GB:,}."
            )

    @property
    def has_gpu(self) -> bool:
        return not self.flavor.startswith("cpu")

    def cost(self, seconds: float, flavor: str = "") -> float:
        offer = self._offers.get(flavor) or self._offers[self.flavor]
        return offer.unit_cost_usd * math.ceil(seconds / _UNIT_SECONDS[offer.unit_label])

    def settle(self) -> float:
        """Ends this runner's machines that no job is using, and returns what the challenge has spent."""
        api, labels, spent = HfApi(token=self.token), self.labels, 0.0
        with hosting_failures():
            ours = {"medvqa-challenge": labels["medvqa-challenge"]}
            for job in api.list_jobs(labels=ours, namespace=self.namespace, timeout=_API_SECONDS):
                spent += self.cost(_seconds(job), str(job.flavor))
                own = job.labels or {}
                if (
                    job.status.stage not in _ENDED
                    and labels.items() <= own.items()
                    and own[VM_LABEL] not in self.in_use
                ):
                    logging.getLogger(__name__).warning(
                        "Ending the machine %s, which was left running.", job.id
                    )
                    api.cancel_job(job_id=job.id, namespace=job.owner.name)
        return spent

    @cached_property
    def _offers(self) -> dict[str, JobHardwareInfo]:
        with hosting_failures():
            return {one.name: one for one in HfApi(token=self.token).list_jobs_hardware()}


@contextmanager
def hosting_failures(otherwise: Reason = Reason.NO_MACHINE) -> Iterator[None]:
    # The library's calls would otherwise wait for ever.
    get_session().timeout = httpx2.Timeout(_API_SECONDS)
    try:
        yield
    except errors.HfHubHTTPError as error:
        reason = _REFUSALS.get(error.response.status_code, otherwise)
        raise Failed(reason, f"For MEDVQA_HOSTED_TOKEN: {own_words(error)}") from None
    except (errors.SandboxError, httpx2.HTTPError) as error:
        raise Failed(otherwise, f"{str(error)[:500] or type(error).__name__}") from None


def _seconds(job: JobInfo) -> float:
    if not (start := job.started_at or (job.status.stage == "RUNNING" and job.created_at)):
        return 0
    if job.status.stage not in _ENDED or job.finished_at:
        return ((job.finished_at or datetime.now(UTC)) - start).total_seconds()
    return (job.durations and job.durations.running_secs) or 0
