"""Which option a reply has chosen. One that names several, or only rules some out, has chosen none.

Each mention of an option is first replaced by one private character, so that the grammar below is short.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import takewhile
from string import ascii_uppercase
from typing import NamedTuple

from .replies import final_answer, plain, spoken, stated

_BY_LABEL, _BY_TEXT, _MOST_OPTIONS = 0xE000, 0xE100, 0x100
_LABEL, _TEXT, _ANY = "[\ue000-\ue0ff]", "[\ue100-\ue1ff]", "[\ue000-\ue1ff]"
_NOUN = r"(?i:options?|choices?|answers?|letter|\u9009\u9879)"
_BARE = re.compile(rf"\W*+(?:{_NOUN} )?\(?([A-Za-z]|\d\d?)\W*+")
_LETTER = re.compile(
    r"(?<![A-Za-z0-9'-])(?:[A-Z]|(?<=\()[a-z](?=\))|(?<=nswer is )[a-z](?=[,.]))(?![A-Za-z0-9']|-\w)"
)
# "Vitamin D" and "type B" name no option.
_BEFORE_A_LETTER = re.compile(
    r"(?i)(?:\A|[^\w ]|[^\x00-\x7f]|\b(?:options?|choices?|answers?|letter|is|be|s|not|nor|or|and|but"
    r"|either|neither|both|choose|select|pick|say|with|than|of|out|likely|probably|maybe|perhaps|possibly"
    r"|so|therefore|thus|then|unlike|to|for|by|shows?|suggests?|indicates?|matches|favou?rs?|[a-z])) *\Z"
)
# Otherwise "A" is an article, and "I" a pronoun.
_AFTER_A_LETTER = re.compile(
    r"\Z|[^ ]| +(?:[^\w\ue100-\ue1ff]|[A-Z]\b"
    r"|(?:is|was|or|and|nor|but|because|as|since|seems|fits|would|could|can)\b)"
)
_AND = (
    r"(?:[ ,;/&+()\[\]]|[\u548c\u6216\u4e0e]"
    rf"|\b(?:and|or|nor|maybe|perhaps|possibly|both|also|an?|the|{_NOUN})\b)"
)
# A label and a text belong together across a period only if the text ends there.
_ONE = rf"(?:{_LABEL}(?:[.:)\]-]+ *{_TEXT}(?=[^\w ]|\Z| *+\W|$))?|{_TEXT})"
_RUN = re.compile(rf"{_ONE}(?:{_AND}*+{_ONE})*+")
_LISTED_LETTERS = re.compile(rf"\b[A-Z](?:(?:,? and |,? or |, ){_LABEL})+(?! is\b)")
_ONLY_OPTIONS = re.compile(rf"(?=.*{_ANY})(?:\W|{_AND})*+")
_CLAUSE_END = re.compile(
    r"(?i)[.;:,!?\n]|\b(?:but|however|so|therefore|thus|because|which|while|whereas|and is|suggests"
    r"|suggesting|indicates|indicating|points to|favou?rs|favou?ring)\b|\u800c"
)
_DENIES_NEXT = re.compile(
    r"(?i)\b(?:not|no|never|neither|nor|without|unlike|except|cannot|unlikely|rather than|instead of"
    r"|rul\w+ out|exclud\w+|eliminat\w+|against|whether|if"
    r"|non|negative|unable|insufficient|absence)\b|n't|[\u4e0d\u975e]|\u6392\u9664"
)
_DENIES_LAST = re.compile(
    r"(?i)\W*(?:\w+ ){0,3}?(?:not|cannot|\w+n't|unlikely|less likely"
    r"|incorrect|wrong|false"
    r"|ruled out|excluded|eliminated|absent)\b|: no\b(?! \w)|\u4e0d|\u9519"
)
_CHOOSES = re.compile(
    r"(?i)\b(?:(?:correct|best|right|likely|appropriate|final) (?:answer )?(?:option|choice|diagnosis)"
    r"(?: (?:is|would be)\b(?! not)|:)|I(?: would| will|'d)? (?:choose|select|pick|go (?:with|for)))"
    rf"|(?={_ANY}\)? is (?:the )?(?:correct|right|best)\b)|\u6545\u9009|\u5e94\u9009"
)
_SUPPOSES_NEXT = re.compile(r"(?i)\b(?:although|though|other options|differential)\b")
_SUPPOSES_LAST = re.compile(
    r"(?i)\W*(?:\w+ ){0,2}?(?:would|could|can|may|might|usually|typically|often|also)\b"
)
_SETTLES = re.compile(
    r"(?i)\b(?:most (?:likely|consistent|closely|clearly)|best|closest|therefore|thus|hence)\b"
)
_ANY_LETTER = dict.fromkeys(ascii_uppercase, "")
_SENTENCE = re.compile(r"[^.!?\n]*+[.!?\n]?")


class _Mention(NamedTuple):
    options: set[int]
    sentence: str
    # As in "An abscess would have a rim", which does not say that there is one.
    is_supposed: bool


def chosen_letter(reply: str, options: Mapping[str, str]) -> str:
    """Without options, any capital letter may be one."""
    labels = options or _ANY_LETTER
    letter = bare_letter(reply)
    if letter in labels:
        return letter
    said = plain(final_answer(reply))
    for spelling in (str, _unhyphenated):
        texts = [spelling(plain(option)) for option in options.values()]
        for text in (spelling(plain(reply)), spelling(said)):
            if text and text in texts:
                return list(options)[texts.index(text)]
    found = _read(spoken(reply), labels)
    # Options with the same text are one.
    is_one = len({plain(labels[letter]) or letter for letter in found}) == 1
    return min(found) if is_one else ""


def names_an_option(reply: str, options: Mapping[str, str]) -> bool:
    return bool(_named(_marked(spoken(reply), list(options)[:_MOST_OPTIONS], options)))


def answer_in(reply: str, options: Mapping[str, str] | None) -> str:
    """Where no rule finds a letter, the portal's reader may still."""
    return (options and chosen_letter(reply, options)) or final_answer(reply)


@lru_cache(maxsize=8192)
def bare_letter(reply: str) -> str:
    """The letter of a reply whose final answer is nothing else, as in "Answer: (b)"."""
    bare = _BARE.fullmatch(final_answer(reply))
    return bare[1].upper() if bare else ""


def _read(text: str, options: Mapping[str, str]) -> set[str]:
    letters = list(options)[:_MOST_OPTIONS]
    return {letters[position] for position in _positions(_marked(text, letters, options), len(letters))}


@lru_cache(maxsize=8192)
def _positions(marked: str, count: int) -> set[int]:
    text = _without_the_list(marked, count)
    conclusion = stated(text) or ((parts := _CHOOSES.split(text))[1:] and parts[-1].lstrip(": \n")) or ""
    in_conclusion = _leading(conclusion) or next(
        (mention.options for mention in _affirmed(conclusion)), set()
    )
    return in_conclusion or _leading(text) or _closing(text) or _weighed(text)


def _weighed(text: str) -> set[int]:
    """Of a reply that speaks of several options, the one that it settles on, or else all of them."""
    mentions = _affirmed(text)
    asserted = [mention for mention in mentions if not mention.is_supposed]
    settled = [mention for mention in asserted if _SETTLES.search(mention.sentence)]
    last_sentence = [mention for mention in settled if mention.sentence == settled[-1].sentence]
    last_paragraph = [mention for mention in _affirmed(text.rpartition("\n\n")[2]) if not mention.is_supposed]
    for some in (last_sentence, asserted, last_paragraph):
        options = set().union(*(mention.options for mention in some))
        if len(options) == 1:
            return options
    return set().union(*(mention.options for mention in mentions))


@lru_cache(maxsize=8192)
def _unhyphenated(text: str) -> str:
    return re.sub(r"_|(?<=[A-Za-z0-9]{2})-(?=[A-Za-z]{2})", " ", text)


def _marked(text: str, letters: list[str], options: Mapping[str, str]) -> str:
    text = re.sub(r"[^\S\n]+", " ", re.sub(_ANY, " ", text).replace("_", " ").replace("\u0130", "I"))
    texts = {_unhyphenated(plain(options[letter])): position for position, letter in enumerate(letters)}
    lower = _unhyphenated(text.lower())
    # The longest first, since "no fatty liver" holds "fatty liver".
    for option in sorted(filter(None, texts), key=len, reverse=True):
        if option.upper() not in options and option in lower:
            text = _replaced(text, option, chr(_BY_TEXT + texts[option]))

    def label(found: re.Match[str]) -> str:
        letter, before, end = found[0].upper(), text[max(0, found.start() - 12) : found.start()], found.end()
        if letter not in letters or not _BEFORE_A_LETTER.search(before.rpartition("\n")[2]):
            return found[0]
        is_own_text = text[end : end + 2] == f" {chr(_BY_TEXT + letters.index(letter))}"
        is_word = (
            letter in "AI" and not re.search(rf"{_NOUN} \Z", before) and not _AFTER_A_LETTER.match(text, end)
        )
        return found[0] if is_word and not is_own_text else chr(_BY_LABEL + letters.index(letter))

    # Letters that are listed after one that is no option's, as in "panels A, B and C", are none either.
    return _LISTED_LETTERS.sub(lambda listed: re.sub(_LABEL, "X", listed[0]), _LETTER.sub(label, text))


def _replaced(text: str, option: str, mark: str) -> str:
    """Where it stands as words of its own."""
    parts: list[str] = []
    at, lower = 0, _unhyphenated(text.lower())
    start = lower.find(option)
    while start >= 0:
        end = start + len(option)
        before, after = text[max(0, start - 2) : start], text[end : end + 9]
        is_inside = (option[0].isascii() and re.search(r"[A-Za-z0-9<>-]\Z|\d[.,]\Z", before)) or (
            option[-1].isascii() and re.match(r"[A-Za-z0-9*+]|[.,]\d|-(?!weighted|sided|based)\w", after)
        )
        # Before a noun, "no" is not the option of that name.
        is_phrase = option in ("no", "none") and re.match(r" \w", after)
        if not (is_inside or is_phrase):
            parts += text[at:start], mark
            at = end
        start = lower.find(option, end)
    return "".join([*parts, text[at:]])


def _named(text: str) -> set[int]:
    return {ord(mark) % _MOST_OPTIONS for mark in re.findall(_ANY, text)}


def _without_the_list(text: str, count: int) -> str:
    """A reply may repeat the options, line by line, before it chooses."""
    lines = text.split("\n")
    named = [_named(line) if _ONLY_OPTIONS.fullmatch(line) else None for line in lines]
    listed = [{position} for position in range(count)]
    start = next((at for at in range(len(lines)) if named[at : at + count] == listed), None)
    return text if start is None or count < 2 else "\n".join(lines[:start] + lines[start + count :])


def _leading(text: str) -> set[int]:
    """The options that it starts with, as in "C. glioma", "Yes, it is" or a line of its own."""
    lines = [line for line in text.split("\n") if line.strip()]
    pure = [_named(line) for line in takewhile(_ONLY_OPTIONS.fullmatch, lines)]
    if pure:
        return set().union(*pure)
    start = re.match(rf"(?:[^\w\ue000-\ue1ff]|{_NOUN})*+({_RUN.pattern})(?=[.:,)!]| -)", text)
    if not start or re.match(
        r"(?i)\W*(?:is )?(?:incorrect|wrong|unlikely|ruled out|absent|no\W*$)", text[start.end() :]
    ):
        return set()
    # Each line starts with another option: it goes through them.
    starts = [_named(found[0]) for line in lines if (found := re.match(rf"\W{{0,2}}?{_LABEL}[.:)]", line))]
    return set() if len(starts) > 1 and starts[0] != starts[1] else _named(start[1])


def _closing(text: str) -> set[int]:
    """The options that stand alone on its last lines."""
    lines = [line for line in text.split("\n") if line.strip()]
    return set().union(*map(_named, takewhile(_ONLY_OPTIONS.fullmatch, reversed(lines))))


def _affirmed(text: str) -> list[_Mention]:
    """The options that it names together, each time that it does not deny them, or only ask about them."""
    affirmed = []
    for sentence in _SENTENCE.findall(re.sub(rf"({_LABEL})\.(?= *{_TEXT})", r"\1)", text)):
        for run in () if sentence.endswith("?") else _RUN.finditer(sentence):
            before = _CLAUSE_END.split(sentence[max(0, run.start() - 200) : run.start()])[-1]
            after = re.split(
                r"[.;,!]|\b(?:and|but|because|that|with|as|rather)\b", sentence[run.end() :][:80]
            )[0]
            if not (_DENIES_NEXT.search(before) or _DENIES_LAST.match(after)):
                is_supposed = _SUPPOSES_NEXT.search(before) or _SUPPOSES_LAST.match(after)
                affirmed.append(_Mention(_named(run[0]), sentence, bool(is_supposed)))
    return affirmed
