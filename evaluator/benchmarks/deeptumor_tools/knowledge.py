"""Finds passages by the words that they share with a query. knowledge.json lists the passages."""

import json
import re
from pathlib import Path
from typing import Any

_FILE = Path(__file__).with_name("knowledge.json")
_PASSAGES = json.loads(_FILE.read_bytes()) if _FILE.exists() else []


def look_up(query: str) -> dict[str, Any]:
    """The best passage, and the second if it scores at least half as much."""
    scored = [(_score(passage, query.lower()), passage) for passage in _PASSAGES]
    best = sorted(scored, key=lambda pair: -pair[0])[:2]
    found = [passage for score, passage in best if score and 2 * score >= best[0][0]]
    if not found:
        return {"query": query, "error": "No passage matches. Try the name of a finding or of a criterion."}
    return {
        "query": query,
        "results": [{"text": own["text"], "source": own.get("source", "")} for own in found],
    }


def _score(passage: dict[str, Any], query: str) -> int:
    keywords = [keyword.lower() for keyword in passage["keywords"]]
    shared_words = set(re.findall(r"\w+", query)) & set(re.findall(r"\w+", " ".join(keywords)))
    return sum(keyword in query for keyword in keywords) + len(shared_words)
