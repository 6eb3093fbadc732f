"""Class numbers, whose names a data set from the Hub keeps among its features."""

from collections.abc import Mapping
from typing import Any


def class_names(features: Mapping[str, Any]) -> dict[str, list[str]]:
    """By column, from the features as `datasets` writes them in JSON."""
    found = {}
    for column, feature in features.items():
        inner = feature[0] if isinstance(feature, list) else feature
        inner = inner.get("feature", inner)
        if inner.get("_type") == "ClassLabel":
            found[column] = inner["names"]
    return found


def with_names(record: dict[str, Any], names: Mapping[str, list[str]]) -> dict[str, Any]:
    """A list of classes is a set of labels, not a choice of references. The class -1 is a withheld one."""
    for column, own in names.items():
        value = record.get(column)
        numbers = value if isinstance(value, list) else [value]
        known = (number for number in numbers if isinstance(number, int) and 0 <= number < len(own))
        record[column] = "; ".join(str(own[number]) for number in known)
    return record
