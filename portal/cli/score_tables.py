"""Scores as plain text."""

from evaluator.scoring.scores import Scores


def print_scores(title: str, result: Scores, *, by_group: bool) -> None:
    rows = [["", *result.scores], [title, *(f"{value:.4f}" for value in result.scores.values())]]
    for groups in result.by_group.values() if by_group else ():
        for name, values in groups.items():
            cells = (f"{values[metric]:.4f}" if metric in values else "" for metric in result.scores)
            rows.append([f"  {name} ({values['n_total']:,})", *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *figures in rows:
        print(label.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), sep="  ")
