"""Each reply's one reading. Rules take the plain cases, and the model the rest.

The references say only what form of answer a row takes. Nothing here is told which answer is right.
"""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from string import ascii_uppercase

from evaluator.items import Answer, Item
from evaluator.reading.chosen import bare_letter, chosen_letter, names_an_option
from evaluator.reading.decisions import NO, YES, echoed_decision, is_yes_or_no, stated_decision
from evaluator.reading.model import COMMIT, REPO, Request, ask
from evaluator.reading.passages import Passage, in_context, is_phrase, is_wordy, passage_of, without_source
from evaluator.reading.quantities import are_alternatives, in_digits, is_plain_number, quantities, quantity_in
from evaluator.reading.replies import final_answer, plain
from evaluator.reading.words import content_words

# Raise the number with any change that can alter a reading.
SIGNATURE = f"reader 1 {REPO}@{COMMIT}"
_LETTERS = frozenset(ascii_uppercase[:10])
_NONE = re.compile(r"\b(?:none|no (?!idea)\w+|not (?:\w+ )?any)\b")


class _Form(Enum):
    DECISION = auto()
    NUMBER = auto()
    PHRASE = auto()
    # Free text is compared as a whole.
    TEXT = auto()


def read_replies(items: Sequence[Item], answers: Sequence[Answer]) -> list[Answer]:
    """Each answer with its reading for a text: a letter, yes or no, a few words, or else the final answer.

    The text is empty where no answer was found.
    """
    readings = [_by_rules(item, answer.text) for item, answer in zip(items, answers, strict=True)]
    answered = ask(reading for reading in readings if not isinstance(reading, str))
    read = []
    for item, answer, reading in zip(items, answers, readings, strict=True):
        text = reading if isinstance(reading, str) else _by_model(item, reading, answered[reading])
        if answer.parts:
            read.append(answer._replace(text=text, parts=tuple(map(final_answer, answer.parts))))
        else:
            read.append(answer if text == answer.text else Answer(text, *answer[1:]))
    return read


def read_references(items: Sequence[Item]) -> list[Item]:
    """With their references spelt as readings are."""
    spelt = {references: _references(references) for references in {item.references for item in items}}
    changed = {references: read for references, read in spelt.items() if read != references}
    return [
        item._replace(references=changed[item.references]) if item.references in changed else item
        for item in items
    ]


def _references(references: tuple[str, ...]) -> tuple[str, ...]:
    if all(map(is_plain_number, references)):
        return references
    texts = [final_answer(reference) or reference for reference in references]
    if _form(references) == _Form.DECISION:
        return tuple(stated_decision(text) or text for text in texts)
    return tuple(map(_bare_number, texts) if _form(references) == _Form.NUMBER else texts)


@lru_cache(maxsize=8192)
def _form(references: tuple[str, ...]) -> _Form:
    if not references:
        return _Form.TEXT
    if all(map(is_plain_number, references)):
        return _Form.NUMBER
    if is_yes_or_no(references[0]):
        return _Form.DECISION
    if all(map(_is_quantity, references)):
        return _Form.NUMBER
    return _Form.PHRASE if all(map(is_phrase, references)) else _Form.TEXT


def _is_quantity(reference: str) -> bool:
    quantity = quantity_in(reference)
    return quantity is not None and quantity.text in (reference, in_digits(reference).rstrip("."))


def _options(item: Item) -> Mapping[str, str] | None:
    """None unless the row is answered with a letter. Some tables give the letter without the options."""
    options: Mapping[str, str] = item.inputs.get("options") or {}
    return options if item.references and item.references[0] in (options or _LETTERS) else None


def _by_rules(item: Item, reply: str) -> str | Request:
    """The reading, or what the model must be asked for it."""
    options = _options(item)
    if options is not None and (letter := bare_letter(reply)) in options:
        return letter
    question = str(item.inputs.get("question") or "")
    if options is not None:
        return reply if reply in options else _choice(reply, question, options)
    form = _form(item.references)
    if form == _Form.NUMBER and is_plain_number(reply):
        return reply
    text = final_answer(reply)
    if form == _Form.DECISION:
        return _decision(text, question)
    if form == _Form.NUMBER:
        return _number(text, question)
    if form == _Form.PHRASE and question and is_wordy(text) and not item.keywords:
        return _quotation(text, question)
    return text


def _choice(reply: str, question: str, options: Mapping[str, str]) -> str | Request:
    text = final_answer(reply)
    if letters := _yes_and_no(options):
        decision = _decision(text, question)
        letter = chosen_letter(reply, dict.fromkeys(options, ""))
        return letter or (letters.get(decision, "") if isinstance(decision, str) else decision)
    if letter := chosen_letter(reply, options):
        return letter
    # It has named several, or only ruled some out.
    if not options or names_an_option(reply, options):
        return ""
    return _quotation(text, question) if question and is_wordy(text) else _option_worded_as(text, options)


def _decision(text: str, question: str) -> str | Request:
    decision = stated_decision(text)
    if decision is not None:
        return decision
    if not is_wordy(text):
        return echoed_decision(text, question)
    passage = passage_of(text, question)
    return Request("decision", passage) if question and passage.text else ""


def _number(text: str, question: str) -> str | Request:
    if not is_wordy(text) and quantity_in(text):
        return _bare_number(text)
    digits = in_digits(text)
    found = quantities(digits)
    if not found:
        return "0" if _NONE.search(passage_of(digits, question).text) else ""
    if are_alternatives(digits, found):
        return ""
    if len({quantity.values for quantity in found}) > 1 and question:
        return _quotation(digits, question)
    return found[0].text


def _bare_number(text: str) -> str:
    if text[:1].isdecimal():
        return text
    digits = in_digits(text).rstrip(".")
    return digits if digits.isdecimal() else text


def _quotation(text: str, question: str) -> str | Request:
    passage = passage_of(without_source(text), question)
    return Request("quotation", passage) if passage.text else ""


def _by_model(item: Item, request: Request, answer: Sequence[float]) -> str:
    options, passage = _options(item), request.passage
    if request.wanted == "decision":
        decision = _likely_decision(passage, yes=answer[0], no=answer[1])
        return _yes_and_no(options).get(decision, "") if options else decision
    start, end = map(int, answer)
    if not options and _form(item.references) == _Form.NUMBER:
        quoted = [found for found in quantities(passage.text) if found.start < end and start < found.end]
        return quoted[0].text if quoted else ""
    quotation = in_context(passage.text, start, end)
    return _option_worded_as(quotation, options) if options else quotation


def _likely_decision(passage: Passage, *, yes: float, no: float) -> str:
    """The limits were set on replies of real models. The model is slower to say no than to say yes."""
    if not passage.declined:
        return YES if yes >= 0.6 else NO if no >= max(0.35, 2.5 * yes) else ""
    asked = set(content_words(passage.question))
    declines_this_question = 2 * len(asked.intersection(content_words(passage.declined))) >= len(asked)
    needed = 0.92 if declines_this_question else 0.75
    return YES if yes >= needed else NO if no >= needed else ""


def _yes_and_no(options: Mapping[str, str]) -> dict[str, str]:
    """The letters of yes and of no, if those are the options."""
    letters = {plain(text): letter for letter, text in options.items()}
    return letters if letters.keys() == {YES, NO} else {}


def _option_worded_as(phrase: str, options: Mapping[str, str]) -> str:
    """The one option that has all of the phrase's words, which must be at least half of its own."""
    words = set(content_words(phrase))
    fitting = {letter: set(content_words(text)) for letter, text in options.items()}
    fitting = {letter: own for letter, own in fitting.items() if words and words <= own}
    if len(fitting) != 1:
        return ""
    ((letter, own),) = fitting.items()
    is_denial = bool((own - words) & {"no", "not", "non", "without"})
    return letter if 2 * len(words) >= len(own) and not is_denial else ""
