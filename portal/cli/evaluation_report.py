"""How a repo's evaluation ended, as text or as JSON."""

import json
import sys

import typer

from evaluator.items import Split
from evaluator.pipeline import Evaluation
from portal.cli.score_tables import print_scores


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
            if by_group:
                report[f"{prefix}by_group"] = scores.by_group if scores else {}
        print(json.dumps(report))
    else:
        for line in result.readings.splitlines():
            print(line)
        for split in result.scores:
            print_scores(split, result.scores[split], by_group=by_group)
        for warning in result.warnings:
            print(f"Warning: {warning}", file=sys.stderr)
    if result.failure:
        print(f"Failed ({result.failure.reason}). {result.failure.message}", file=sys.stderr)
        raise typer.Exit(1)
