"""The yes or no that a final answer gives in so many words."""

import re
from functools import lru_cache

from evaluator.reading.replies import plain
from evaluator.reading.words import content_words, words

YES, NO = "yes", "no"
_BARE = {
    **dict.fromkeys(("yes", "true"), YES),
    **dict.fromkeys(("no", "false"), NO),
}
_OTHER_WORDS = {
    **dict.fromkeys(("y", "yeah", "yep", "correct", "present", "positive", "sí", "si", "oui", "ja"), YES),
    **dict.fromkeys(("n", "nope", "incorrect", "absent", "negative", "none", "non", "nein"), NO),
}
_IN_CHINESE = re.compile(
    r"(不(?:是|包含|存在|可以|正常|健康|\b)|否|没有?|无(?!法))的?|(是(?!否|不)|有(?!没|可能)|对\b|包含|存在|可以)的?"
)
# "No" before a noun denies that thing, which need not be what was asked.
_ON_ITS_OWN = re.compile(
    r"(?im)(?:^|[.,;:!(\"'-]|\b(?:so|is))[ \"']*+\b(yes|no)"
    r"(?=[.,;:!)\"'/]|$| [-(]| (?:there|it|this|the|they|i|or|and|because)\b)|\A(yes)\b"
)
_BOTH = re.compile(r"(?i)\b(?:yes\b{0}no|no\b{0}yes)\b(?! [a-z])".format(r"(?:\W|or\b|and\b|maybe\b)*+"))
_DENIAL = re.compile(
    r"(?i)\A(?:no|not|without|negative for)\b|\b(?:absent|none|negative|not seen|not present)\W*\Z"
)
_QUALIFIES = re.compile(r"(?i)[,;]|\b(?:no|not|or|un\w+|rul\w+|exclud\w+|possib\w+|maybe)\b")
_TAKEN_BACK = re.compile(r"(?i)(?:yes|no)\W++(?:or\b|(?:maybe|perhaps|possibly)(?: not)?\W*\Z)")


def is_yes_or_no(reference: str) -> bool:
    """As opposed to a sentence that starts with one, such as "no fatty liver"."""
    return plain(reference) in _BARE or bool(_IN_CHINESE.fullmatch(plain(reference)))


@lru_cache(maxsize=8192)
def stated_decision(text: str) -> str | None:
    """Nothing where it says both, or takes one back. None where it does not say either outright."""
    if decision := _BARE.get(plain(text)) or _OTHER_WORDS.get(plain(text)):
        return decision
    if chinese := _IN_CHINESE.match(text):
        return NO if chinese[1] else YES
    if _BOTH.search(text) or _TAKEN_BACK.match(text):
        return ""
    said = list(_ON_ITS_OWN.finditer(text))
    decisions = [(found[1] or found[2]).lower() for found in said]
    if said and (said[0].start() == 0 or len(set(decisions)) == 1):
        return decisions[0]
    return None


def echoed_decision(phrase: str, question: str) -> str:
    """Of a few words that are the question's own, or hold them: "Normal", "No fracture", "Small effusion"."""
    asked, denial = set(content_words(question)), _DENIAL.search(phrase)
    if "?" in phrase or words(phrase) == words(question) or (denial and "absent" in asked):
        return ""
    given = set(content_words(_DENIAL.sub("", phrase)))
    is_echo = given <= asked or (asked and asked <= given and not _QUALIFIES.search(_DENIAL.sub("", phrase)))
    if not is_echo:
        return ""
    return NO if denial else YES if given else ""
