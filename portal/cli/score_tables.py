"""Scores as plain text."""

from collections.abc import Sequence

from evaluator.scoring.scores import Scores


def print_scores(title: str, result: Scores, *, by_group: bool) -> None:
    rows = [["", *result.scores], [title, *(f"{value:.4f}" for value in result.scores.values())]]
    for groups in result.by_group.values() if by_group else ():
        for name, values in groups.items():
            cells = (f"{values[metric]:.4f}" if metric in values else "" for metric in result.scores)
            rows.append([f"  {name} ({values['n_total']:,})", *cells])
    print_columns(rows)
    if result.unanswered:
        print(f"Replies in which no answer was found: {result.unanswered:,}.")
    if found := result.image_reliance:
        interval = f"95% interval {found.interval[0]:.4f} to {found.interval[1]:.4f}"
        print(f"Image reliance {found.value:.4f} ({interval}, from {found.method}): {found.verdict}.")


def printable(text: str) -> str:
    """A name must not be able to send the terminal commands."""
    return "".join(c if c.isprintable() else " " for c in text)


def print_columns(rows: Sequence[Sequence[str]]) -> None:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *figures in rows:
        print(label.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), sep="  ")
