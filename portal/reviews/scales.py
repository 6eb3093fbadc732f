"""What reviewers are asked."""

from dataclasses import dataclass

LOWEST, HIGHEST = 1, 5
YES_OR_NO = "judged_real"
_WORDING = {
    "realism": ("How realistic is it?", "plainly artificial", "like a real examination"),
    "utility": ("How useful is it for diagnosis?", "of no use", "fully usable"),
    YES_OR_NO: ("Is it a real image?", "Generated", "Real"),
    "correctness": ("Is the answer right?", "wrong", "fully right"),
    "explanation": ("How good is the explanation?", "misleading or empty", "sound and specific"),
    "faithfulness": ("Do the explanation and the evidence fit the image?", "not at all", "fully"),
    "clinical_relevance": ("Is the explanation clinically relevant?", "not at all", "fully"),
    "clarity": ("Is the explanation clear?", "obscure", "very clear"),
    "completeness": ("Is the explanation complete?", "lacks what matters", "lacks nothing"),
    "clarity_and_relevance": ("Is the explanation clear and clinically relevant?", "neither", "fully both"),
    "visual_alignment": ("Does the evidence show what the explanation says?", "not at all", "exactly"),
    "confidence_calibration": ("Does its confidence fit how right it is?", "not at all", "closely"),
    "methodology": ("Is its way of explaining sound and new?", "neither", "fully both"),
    "interpretability": ("Does the evidence show why it answered so?", "not at all", "plainly"),
    "plausibility": ("Is it clinically plausible?", "implausible", "fully plausible"),
    "safety": ("Would it be safe to act on?", "dangerous", "safe"),
}


@dataclass(frozen=True)
class Scale:
    name: str
    question: str
    low: str
    high: str
    is_yes_or_no: bool

    def takes(self, value: object) -> bool:
        return (
            isinstance(value, bool)
            if self.is_yes_or_no
            else type(value) is int and LOWEST <= value <= HIGHEST
        )

    @property
    def range(self) -> tuple[int, int]:
        return (0, 1) if self.is_yes_or_no else (LOWEST, HIGHEST)


def scale_named(name: str) -> Scale:
    question, low, high = _WORDING.get(
        name, (f"How do you rate its {name.replace('_', ' ')}?", "very poor", "very good")
    )
    return Scale(name, question, low, high, name == YES_OR_NO)
