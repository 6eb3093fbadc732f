"""How often one caller may do something. The counts are in memory, so a restart clears them."""

from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from evaluator.errors import MedVQAError


class TooOften(MedVQAError):
    """The caller should wait."""


class Rates:
    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def count(self, rate: str, what: str, who: object) -> None:
        if not self._limiter.hit(parse(rate), what, str(who)):
            raise TooOften(
                f"The limit is {rate.replace('/', f' {what} per ')}. Wait a little, and try again."
            )
