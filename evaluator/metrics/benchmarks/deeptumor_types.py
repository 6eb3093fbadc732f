"""Which of DeepTumorVQA's subtypes are answered with a number, with yes or no, or with a category."""

import re
from typing import Literal

AnswerType = Literal["numeric", "binary", "categorical"]

_NUMERIC = (
    *(f"{thing} measurement" for thing in ("lesion volume", "organ HU", "organ volume")),
    *("largest lesion diameter", "largest lesion slice", "lesion count by location", "lesion counting"),
    *("organ HU ratio", "organ aggregation", "tumor burden percentage", "tumor organ HU difference"),
)
_BINARY = (
    *(f"{thing} existence" for thing in ("PDAC", "PNET", "kidney cyst", "kidney tumor")),
    *(f"{organ} lesion existence" for organ in ("colon", "kidney", "liver", "pancreatic")),
    *("lesion outlier", "organ enlargement", "pancreatic cyst resectability", "pancreatic steatosis"),
    *("portal hypertension assessment", "pseudocyst determination", "splenomegaly detection"),
)
_TYPES: dict[str, AnswerType] = {
    **dict.fromkeys(map(str.lower, _NUMERIC), "numeric"),
    **dict.fromkeys(map(str.lower, _BINARY), "binary"),
}


def answer_type(subtype: str, reference: str) -> AnswerType:
    """Version 1.0's flat rows have no subtype, so there the reference decides."""
    if subtype:
        return _TYPES.get(subtype.lower(), "categorical")
    if re.fullmatch(r"-?\d+(\.\d+)?\s*(%|[cm]m\S{0,2}|HU)?", reference):
        return "numeric"
    return "binary" if reference.lower().rstrip(".") in ("yes", "no") else "categorical"
