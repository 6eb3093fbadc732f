"""How much time and memory reading one uploaded file may take. A tiny file can unpack to any size."""

from dataclasses import dataclass
from typing import Self

from evaluator.errors import InputError
from evaluator.limits import MB


@dataclass(frozen=True)
class Bounds:
    file_name: str
    # Processor time, which a busy machine does not stretch.
    seconds: int
    # Beyond what the process had before.
    memory_mb: int

    @classmethod
    def for_file(cls, name: str, *, size: int, rows: int) -> Self:
        """Several times what an honest file of that many bytes and rows takes, in the slowest format."""
        return cls(
            name,
            seconds=4 + size // (2 * MB) + rows // 2000,
            memory_mb=256 + 10 * size // MB + rows // 250,
        )

    def check(self, *, seconds: float, memory_bytes: int) -> None:
        if seconds > self.seconds:
            raise self._refusal(f"more than {self.seconds:,} s")
        if memory_bytes > self.memory_mb * MB:
            raise self._refusal(f"more than {self.memory_mb:,} MB of memory")

    def _refusal(self, amount: str) -> InputError:
        return InputError(
            f"{self.file_name} takes {amount} to read. Save the columns that are needed as CSV."
        )
