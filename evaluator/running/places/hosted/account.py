"""The Hub account that pays for machines.

Every machine ends by being cancelled, and the Hub does not say when a cancelled one ended. So the runner
notes that itself, and the portal keeps the account.
"""

import hashlib
import logging
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import httpx2
from huggingface_hub import HfApi, JobHardwareInfo, JobInfo, errors, get_session

from evaluator.errors import Failed, InputError, MedVQAError, Reason
from evaluator.hub import own_words

VM_LABEL = "medvqa-vm"
_UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
_ENDED = ("COMPLETED", "ERROR", "DELETED", "CANCELED")
_REFUSALS = {401: Reason.TOKEN_REFUSED, 402: Reason.ALLOWANCE_SPENT, 403: Reason.TOKEN_REFUSED}
_API_SECONDS = 120
_USABLE_MB_A_GB = 850
# Takes what machines have cost so far, by their labels, and returns what all of the portal's have cost.
AddCosts = Callable[[Mapping[str, float]], float]


@dataclass
class Account:
    token: str = field(repr=False)
    flavor: str
    # Whose credit it is, if not the token's user's.
    namespace: str | None
    # What the budget belongs to, and which of its runners this is.
    challenge: str
    runner: str
    add_costs: AddCosts
    # The labels of the machines that jobs are using.
    in_use: set[str] = field(default_factory=set)
    # By label: when this runner ended a machine, its cost as far as known, and what the portal was told.
    _ended_at: dict[str, datetime] = field(default_factory=dict)
    _costs: dict[str, float] = field(default_factory=dict)
    _told: dict[str, float] = field(default_factory=dict)

    @property
    def labels(self) -> dict[str, str]:
        names = {"medvqa-challenge": self.challenge, "medvqa-runner": self.runner}
        return {label: hashlib.sha256(name.encode()).hexdigest()[:16] for label, name in names.items()}

    def check(self, memory_mb: int = 0, gpus: int = 1) -> None:
        offer = self._offers.get(self.flavor)
        if not offer:
            raise InputError(f"The Hub has no flavor {self.flavor!r}. It has {', '.join(self._offers)}.")
        if (
            offer.accelerator
            and offer.accelerator.quantity.isdecimal()
            and int(offer.accelerator.quantity) < gpus
        ):
            raise InputError(
                f"A task's limits.gpus is {gpus}, and {self.flavor} has fewer. Choose a larger flavor."
            )
        # The kernel would end a script that keeps to its limit.
        found = re.fullmatch(r"(\d+) ?GB", offer.ram)
        if found and int(found[1]) * _USABLE_MB_A_GB < memory_mb:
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

    def note_end(self, machine: str, seconds: float) -> None:
        """The portal is told at once, since the runner may be stopping. If that fails, `settle` tells it."""
        self._ended_at.setdefault(machine, datetime.now(UTC))
        self.in_use.discard(machine)
        self._note_cost(machine, self.cost(seconds))
        with suppress(MedVQAError):
            self._tell_portal()

    def settle(self) -> float:
        """Ends this runner's machines that no job is using, and returns what the challenge has spent."""
        api, labels = HfApi(token=self.token), self.labels
        with hosting_failures():
            ours = {"medvqa-challenge": labels["medvqa-challenge"]}
            for job in api.list_jobs(labels=ours, namespace=self.namespace, timeout=_API_SECONDS):
                job_labels = job.labels or {}
                machine = job_labels.get(VM_LABEL, job.id)
                seconds = _seconds(job, self._ended_at.get(machine))
                self._note_cost(machine, self.cost(seconds, str(job.flavor)))
                is_left = labels.items() <= job_labels.items() and machine not in self.in_use
                if is_left and job.status.stage not in _ENDED:
                    logging.getLogger(__name__).warning(
                        "Ending the machine %s, which was left running.", job.id
                    )
                    api.cancel_job(job_id=job.id, namespace=job.owner.name)
                    self._ended_at[machine] = datetime.now(UTC)
        return self._tell_portal()

    def _note_cost(self, machine: str, usd: float) -> None:
        self._costs[machine] = max(usd, self._costs.get(machine, 0))

    def _tell_portal(self) -> float:
        news = {
            machine: usd for machine, usd in self._costs.copy().items() if usd > self._told.get(machine, 0)
        }
        spent = self.add_costs(news)
        self._told.update(news)
        return spent

    @cached_property
    def _offers(self) -> dict[str, JobHardwareInfo]:
        with hosting_failures():
            return {offer.name: offer for offer in HfApi(token=self.token).list_jobs_hardware()}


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


def _seconds(job: JobInfo, ended_at: datetime | None) -> float:
    """0 where neither the Hub nor this runner knows. The portal then keeps the figure that it has."""
    if job.durations and job.durations.running_secs and job.status.stage in _ENDED:
        return job.durations.running_secs
    start = job.started_at or (job.created_at if job.status.stage == "RUNNING" else None)
    end = (job.finished_at or ended_at) if job.status.stage in _ENDED else datetime.now(UTC)
    return max(0, (end - start).total_seconds()) if start and end else 0
