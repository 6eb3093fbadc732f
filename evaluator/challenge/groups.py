"""A column of numbers, such as the age, grouped by its edges."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from math import inf

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, field_validator

from evaluator.items import Item
from evaluator.tables.rows import plain_name

# As tables have it: 54, 54.0, 54,5, "54 years", DICOM's 054Y, and ">89" or "90+" where old ages are hidden.
_NUMBER = re.compile(r"(?i)([<>≤≥]?)=?\s*(-?\d+(?:\.\d+|,\d{1,2})?)\s*(?:\+|y|yo|yrs?|years?)?")
_LABEL = re.compile(r"(under )?(-?\d+(?:\.\d+)?)")
_A_LITTLE = {"<": -1e-9, ">": 1e-9}


class Edges(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    column: str = Field(min_length=1)
    # Each begins a group.
    edges: list[FiniteFloat] = Field(min_length=1, max_length=20)

    @field_validator("column")
    @classmethod
    def _named_as_on_import(cls, column: str) -> str:
        return plain_name(column)

    @field_validator("edges")
    @classmethod
    def _rise(cls, edges: list[float]) -> list[float]:
        if any(lower >= upper for lower, upper in pairwise(edges)):
            raise ValueError("each edge must be larger than the one before")
        return edges

    def group_of(self, cell: str) -> str:
        """A cell that is no number, such as "unknown", stays a group of its own."""
        number = number_in(cell)
        if number is None:
            return cell
        above = bisect_right(self.edges, number)
        if above == 0:
            return f"under {self.edges[0]:g}"
        if above == len(self.edges):
            return f"{self.edges[-1]:g} and over"
        return f"{self.edges[above - 1]:g} to under {self.edges[above]:g}"


def number_in(cell: str) -> float | None:
    found = _NUMBER.fullmatch(cell.strip())
    return float(found[2].replace(",", ".")) + _A_LITTLE.get(found[1], 0) if found else None


def grouped(item: Item, numbers: Sequence[Edges]) -> Item:
    """A column that was no group at the import is still among the row's inputs."""
    groups = dict(item.groups)
    for edges in numbers:
        given = item.inputs.get(edges.column)
        cells = groups.get(edges.column) or (() if given in (None, "") else (str(given),))
        if cells:
            groups[edges.column] = tuple(dict.fromkeys(map(edges.group_of, cells)))
    return item._replace(groups=groups)


def cases_in_groups(items: Sequence[Item], dimension: str) -> dict[str, int]:
    cases: dict[str, set[str]] = {}
    for item in items:
        for group in item.groups.get(dimension, ()):
            cases.setdefault(group, set()).add(item.case)
    return {group: len(members) for group, members in cases.items()}


def group_order(name: str) -> tuple[float, str]:
    """A sort key: numbers and their ranges rise, and words follow."""
    found = _LABEL.match(name)
    if not found:
        return inf, name
    return -inf if found[1] else float(found[2]), name
