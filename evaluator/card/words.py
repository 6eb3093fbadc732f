"""A card in plain words. Each sentence says only what was measured."""

from typing import NamedTuple

from evaluator.card.model import Card, Change, Cost, Interval
from evaluator.perturbing.names import in_words


class Finding(NamedTuple):
    # "warning" for a weakness that the data show, and otherwise "info".
    tone: str
    text: str


def of_subgroups(card: Card) -> list[Finding]:
    findings, doubtful = [], {}
    for column, own in card.subgroups.items():
        if own.gap and own.gap.is_real:
            values = {group.name: group.value for group in own.groups}
            worse, better = own.gap.worse, own.gap.better
            text = (
                f"It does worse where {column_words(column)} is “{worse}” ({values[worse]:.2f}) than where "
                f"it is “{better}” ({values[better]:.2f}). That gap is too large to be chance."
            )
            findings.append(Finding("warning", text))
        elif own.gap and own.gap.interval:
            doubtful[column_words(column)] = own.gap.interval[1]
    if doubtful:
        text = (
            f"No gap by {_listed(list(doubtful), 'or')} is beyond chance, though one of up to "
            f"{max(doubtful.values()):.2f} may exist."
        )
        findings.append(Finding("info", text))
    if worst := card.worst_group:
        column, group = worst
        text = (
            f"Its worst group is {column_words(column)} “{group.name}”, with {group.value:.2f} on "
            f"{group.cases:,} cases."
        )
        findings.append(Finding("info", text))
    return findings


def of_robustness(card: Card) -> list[Finding]:
    if card.robustness and all(change.is_unanswered for change in card.robustness.values()):
        return [Finding("warning", "It gave no answers when the images were changed.")]
    harmful = {name: change for name, change in card.robustness.items() if card.is_harmful(change)}
    findings = [
        Finding("warning", f"With {in_words(name)}, its score is worse by {abs(change.value):.2f}.")
        for name, change in harmful.items()
    ]
    unanswered = [name for name, change in card.robustness.items() if change.is_unanswered]
    findings += [Finding("warning", f"With {in_words(name)}, it gave no answers.") for name in unanswered]
    if others := [in_words(name) for name in card.robustness if name not in (*harmful, *unanswered)]:
        text = f"With {_listed(others, 'or')}, it loses no more than chance could explain."
        findings.append(Finding("info", text))
    return findings


def of_other_images(card: Card, change: Change) -> Finding:
    asked = f"When {change.rows:,} questions were asked again with other cases' images,"
    if card.is_harmful(change):
        return Finding(
            "info", f"{asked} its score was worse by {abs(change.value):.2f}, so it uses the image."
        )
    return Finding("warning", f"{asked} it lost no more than chance could explain.")


def of_cost(cost: Cost) -> list[Finding]:
    parts = []
    if cost.tokens:
        parts.append(f"A question took about {cost.tokens[0]:,} tokens in and {cost.tokens[1]:,} out.")
    if cost.usd:
        parts.append(f"A thousand questions cost about ${1000 * cost.usd:,.2f}.")
    if cost.seconds:
        device = "a processor, with no GPU" if cost.device == "CPU" else cost.device
        parts.append(f"A question took at most {cost.seconds:g} s{f' on {device}' if device else ''}.")
    if cost.gpu_mb:
        parts.append(f"Its rehearsal took {cost.gpu_mb / 1024:.1f} GB of GPU memory.")
    if cost.parameters:
        parts.append(f"It has {cost.parameters / 1e6:,.0f} million parameters.")
    return [Finding("info", " ".join(parts))] if parts else []


def in_short(card: Card) -> list[Finding]:
    """Weaknesses first."""
    findings = [
        *of_subgroups(card),
        *of_robustness(card),
        *([of_other_images(card, card.other_images)] if card.other_images else []),
        *(of_cost(card.cost) if card.cost else []),
    ]
    return sorted(findings, key=lambda finding: finding.tone != "warning")


def change_words(change: Change) -> tuple[str, str]:
    """Its value and its interval. A crash is no measured loss."""
    if change.is_unanswered:
        return "not answered", ""
    return f"{change.value:+.2f}", interval_words(change.interval)


def interval_words(interval: Interval | None) -> str:
    return f"{interval[0]:.2f} to {interval[1]:.2f}" if interval else ""


def column_words(column: str) -> str:
    return column.replace("_", " ")


def _listed(words: list[str], last: str) -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if words[1:] else words[0]
