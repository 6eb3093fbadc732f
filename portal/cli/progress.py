"""Progress on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn


@contextmanager
def counting(unit: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Gives a function that counts one more done, or as many as it is told."""
    columns = BarColumn(), MofNCompleteColumn(), unit, TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=not console.is_terminal) as progress:
        bar = progress.add_task(unit, total=total)

        def advance(more: int = 1) -> None:
            progress.advance(bar, more)
            done = int(progress.tasks[0].completed)
            # A log file gets a line now and then instead of a bar.
            if not console.is_terminal and done // 500 > (done - more) // 500:
                console.print(f"{done:,} {unit}")

        yield advance
