"""What the model is given of a wordy reply, and what a quotation from that must take along."""

import re
from typing import NamedTuple

from evaluator.reading.words import content_words, words

_MOST_BARE_WORDS = 12
_MOST_WORDS, _MOST_QUESTION_WORDS, _LONGEST_WORD = 60, 40, 30
_SENTENCE_WORD = re.compile(
    r"(?i)\b(?:is|are|was|were|be|has|have|does|do|did|can|cannot|could|may|might|would|i|it|this|these|there"
    r"|shows?|appears?|seems?|looks?|see|suggests?|indicates?|reveals?|demonstrates?|depicts?|displays?"
    r"|contains?|belongs?|represents?|measures?|based on)\b"
)
_SENTENCE_END = re.compile(r"(?<=[^\sA-Z][.!?])[\"']?\s+|(?<=[A-Z]{2}[.!?])\s+|\n+")
_TURN = re.compile(r"(?i)[,;] (?:but|however|although|though)\b,? |^however, ")
_CANNOT = (
    r"(?:unable to|not able to|can ?not|can't|(?:not possible|impossible|difficult|hard|challenging) to)"
)
_DECLINES = re.compile(
    rf"(?i)\b{_CANNOT} (?:\w+ly |be ){{0,2}}(?:determin|tell|say|confirm|assess|diagnos|interpret|analy"
    r"|provid|giv|help|assist|answer|conclud|mak|evaluat|offer|view|rul|exclud)"
    r"|\b(?:not (?:clear|sure|certain)|unclear|uncertain|unsure) (?:if|whether|what|which|from)\b"
    r"|\b(?:enough|sufficient|insufficient) (?:information|context|detail)"
    r"|\bi(?: do not|'m not| am not| don't) (?:know|sure)\b|\bmay or may not\b|\bdepends on\b"
    r"|\bi(?:'m| am) (?:sorry|unable|not able)"
)
# Advice and conditions speak of a finding without saying that it is there.
_ASIDE = re.compile(r"(?i)^if\b|\b(?:consult|disclaimer|would (?:need|be (?:needed|necessary|required)))")
_SOURCE = re.compile(r"(?i)\A(?:based on|according to|judging (?:by|from)) [\w' -]{1,60}, ")
_CONCLUDES = re.compile(
    r"(?i)(?:therefore|thus|so|hence|overall|in (?:conclusion|summary)|impression|conclusion)\b"
)
_DENIAL_BEFORE = re.compile(
    r"(?i)(?:\b(?:no|not|without|neither|nor|negative for|absence of|rather than|instead of)|\b\w+n't)"
    r"(?: (?!but\b|and\b|with\b|is\b)[\w-]+){0,4} \Z"
)
_DENIAL_AFTER = re.compile(r"(?i) (?:is|are|was|can be) (?:not \w+|absent|unlikely|excluded|ruled out)")
_SIDE_BEFORE = re.compile(r"(?i)\b(?:(?:left|right|bilateral|upper|middle|lower)(?:-sided)? )+\Z")
_SIDE_AFTER = re.compile(r"(?i) (?:of|in|on) (?:the )?(?:left|right|both) (?!side of the image)\w+")
_ALTERNATIVE_BEFORE = re.compile(r"\S+ or (?:an? |the )?\Z")
_ALTERNATIVE_AFTER = re.compile(r",? or (?:an? |the )?\S+")
_CONTRAST = re.compile(r"(?i),? (?:rather than|instead of|as opposed to|and not|but not)\b.*|, not\b.*")


class Passage(NamedTuple):
    question: str
    text: str
    # What was left out since it declines to answer.
    declined: str


def is_wordy(text: str) -> bool:
    """Whether it is a sentence in English, the one language that the model reads."""
    if text.count(" ") < 2:
        return False
    return bool(_SENTENCE_WORD.search(text) or re.search(r"[a-z]\. [A-Z][a-z]+ [a-z]", text))


def is_phrase(reference: str) -> bool:
    """As opposed to a sentence. A list of labels is one, however long."""
    longest = max(len(label.split()) for label in reference.split(";"))
    return longest <= _MOST_BARE_WORDS and not is_wordy(reference)


def without_source(text: str) -> str:
    """Without an opening such as "Based on the X-ray,", which the model would quote for want of a finding."""
    return _SOURCE.sub("", text)


def passage_of(text: str, question: str) -> Passage:
    """A long reply keeps its first sentence, its conclusion, and what has most words of the question."""
    sentences: list[str] = []
    declined: list[str] = []
    for sentence in _SENTENCE_END.split(text):
        clauses = [clause.strip() for clause in _TURN.split(sentence)]
        declined += filter(_DECLINES.search, clauses)
        kept = [
            clause
            for clause in clauses
            if clause and not _DECLINES.search(clause) and not _ASIDE.search(clause)
        ]
        # A model may repeat the question before it answers, or in place of an answer.
        if kept and not sentence.endswith("?") and words(sentence) != words(question):
            sentences.append(", but ".join(kept))
    asked = set(content_words(question))

    def priority(position: int) -> tuple[bool, int]:
        is_central = position == 0 or bool(_CONCLUDES.match(sentences[position]))
        return not is_central, -len(asked.intersection(content_words(sentences[position])))

    chosen: dict[int, list[str]] = {}
    room = _MOST_WORDS
    for position in sorted(range(len(sentences)), key=priority):
        # Apart from its brackets, a word is the same token as anywhere else, and so can be quoted.
        own = re.sub(r'[("]', r"\g<0> ", sentences[position]).split()
        if len(own) <= room or not chosen:
            chosen[position] = own[:room]
            room -= len(chosen[position])
    kept_words = [word for position in sorted(chosen) for word in chosen[position]]
    question_words = re.sub(r"<image[^>]*>", " ", question).split()[-_MOST_QUESTION_WORDS:]
    return Passage(_joined(question_words), _joined(kept_words), " ".join(declined))


def in_context(passage: str, start: int, end: int) -> str:
    """A quotation, with any words that give its side, deny it, or offer something else in its place."""
    start += len(passage[start:end]) - len(passage[start:end].lstrip())
    for context in (_SIDE_BEFORE, _DENIAL_BEFORE, _ALTERNATIVE_BEFORE):
        if before := context.search(passage, 0, start):
            start = before.start()
    for context in (_SIDE_AFTER, _DENIAL_AFTER, _ALTERNATIVE_AFTER):
        if after := context.match(passage, end):
            end = after.end()
    quotation = _CONTRAST.sub("", passage[start:end]).replace("( ", "(").replace('"', "")
    quotation = re.sub(r"(?i)\A(?:(?:in|on|the|an|a) (?=\w\w))+", "", quotation.strip(" .,:"))
    return quotation if content_words(quotation) else ""


def _joined(parts: list[str]) -> str:
    """However long its words, a prompt stays short."""
    return " ".join(word[:_LONGEST_WORD] for word in parts)[: _MOST_WORDS * 10]
