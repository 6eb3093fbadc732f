"""How a repo's evaluation ended, as text or as JSON."""

import json
import sys
from dataclasses import asdict

import typer

from evaluator.card.words import in_short
from evaluator.items import Split
from evaluator.pipeline import Evaluation
from portal.cli.score_tables import print_scores, printable


def print_evaluation(result: Evaluation, *, as_json: bool, by_group: bool = False) -> None:
    """Exits if it failed."""
    if as_json:
        shown = result.scores.get(Split.PUBLIC) or result.scores.get(Split.SAMPLE)
        report: dict[str, object] = {
            "status": "failed" if result.failure else "scored",
            "reason": result.failure and result.failure.reason,
            "message": result.failure and result.failure.message,
            "commit": result.commit,
            "warnings": result.warnings,
            **result.record.model_dump(mode="json"),
        }
        for prefix, scores in (("", shown), ("private_", result.scores.get(Split.PRIVATE))):
            report[f"{prefix}scores"] = scores.scores if scores else {}
            report[f"{prefix}image_reliance"] = scores and scores.model_dump()["image_reliance"]
            report[f"{prefix}unanswered"] = scores and scores.unanswered
            if card := result.cards.get(Split.PRIVATE if prefix else Split.PUBLIC):
                changes = card.robustness.items()
                if changes:
                    report[f"{prefix}robustness"] = {
                        name: {"value": own.value, "interval": own.interval} for name, own in changes
                    }
                if by_group:
                    report[f"{prefix}card"] = asdict(card)
            if by_group:
                report[f"{prefix}by_group"] = scores.by_group if scores else {}
        print(json.dumps(report))
    else:
        for line in result.readings.splitlines():
            print(line)
        for split in result.scores:
            print_scores(split, result.scores[split], by_group=by_group)
            for finding in in_short(result.cards[split]) if split in result.cards else ():
                print(printable(finding.text))
        for warning in result.warnings:
            print(f"Warning: {warning}", file=sys.stderr)
    if result.failure:
        print(f"Failed ({result.failure.reason}). {result.failure.message}", file=sys.stderr)
        raise typer.Exit(1)
