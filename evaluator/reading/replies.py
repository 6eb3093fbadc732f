"""The final answer of a model's reply, without its thinking, its prompt and its marks.

The `any_model` starter ships this file and `chosen.py`, so they import the standard library alone.
"""

import json
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache

_PUNCTUATION = {
    ord(mark): plain
    for plain, marks in {
        ".": "\u3002\u06d4\u0964\u0965\u0589\u1362",
        ",": "\u3001\u060c\u1363",
        ";": "\u061b",
        "?": "\u061f",
        "'": "\u2018\u2019\u02bc",
        '"': "\u201c\u201d\u201e\u00ab\u00bb\u300c\u300d\u300e\u300f",
        "[": "\u3010",
        "]": "\u3011",
        "/": "\u2044",
        "-": "\u2010\u2011\u2012\u2013\u2014\u2212",
        "": "\u200b\u200e\u200f\u2060\ufeff\u00ad\u00bf\u00a1",
    }.items()
    for mark in marks
}
_THOUGHT = r"(?:seed:|mm:)?think(?:ing)?|thoughts?|reason(?:ing)?|analysis|scratchpad|reflection"
# DeepSeek and Qwen; MedGemma; Kimi; Magistral; OpenThinker; Command; gpt-oss; Gemma; HuatuoGPT; Ollama.
_THINKING = re.compile(
    rf"(?P<opens><(?:{_THOUGHT})>|<unused94>|\u25c1think\u25b7|\[think\]|<\|begin_of_thought\|>"
    r"|<\|start_thinking\|>|<\|channel\|>analysis|<\|channel>|^#+ thinking$|\Athinking\.\.\.$)"
    rf"|</(?:{_THOUGHT})>|<unused95>|\u25c1/think\u25b7|\[/think\]|<\|end_of_thought\|>|<\|end_thinking\|>"
    r"|<\|channel\|>final<\|message\|>|assistantfinal|<channel\|>|^#+ final response$"
    r"|^\.\.\.done thinking\.$",
    re.IGNORECASE | re.MULTILINE,
)
# What a reply starts after, where the prompt was decoded with it.
_OWN_TURN = re.compile(
    r"<\|im_start\|>assistant|<start_of_turn>model|assistant<\|end_header_id\|>|<\|assistant\|>|\[/INST\]"
    r"|^(?:assistant|model)$|(?<!\S)(?:Assistant|ASSISTANT):|^assistant:",
    re.MULTILINE,
)
# A model that does not stop makes up the next turn.
_NEXT_TURN = re.compile(r"(?i)\n\s?(?:question|user|human|q) ?:|<\|im_start\|>user|<start_of_turn>user")
_PROMPT = re.compile(
    r"(?i)\W*(?:s>|bos>|im_start|start_of_turn|begin_of_text|inst\]|(?:system|user|human|question|q)\b|$)"
)
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\r\x0e-\x1f]")
_END = re.compile(
    r"</s>|<eos>|<end_of_(?:turn|utterance)>|<turn\|>|\[SEP\]"
    r"|<\|(?:im_end|eot_id|eot|end|endoftext|end_of_text|return|end\u2581of\u2581sentence|END_OF_TURN_TOKEN)\|>"
)
_TOKEN = re.compile(
    r"<\|[^<>|\n]{1,40}\|>|<(?:s|bos|pad|unk|image|unused\d+|/?(?:b|i|p|em|strong)|/answer)>|\[(?:PAD|CLS)\]"
)
_WRAPPED = re.compile(
    r"(?:<(?:answer|final_answer|conclusion|output|solution)>|<\|begin_of_(?:box|solution)\|>)"
    r"((?:(?!</\w+>|<\|\w+_of_).)*+)|\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}",
    re.IGNORECASE | re.DOTALL,
)
_MARKS = (
    (re.compile(r"^```\w*$|^ *(?:#+|[-*\u2022]) +", re.MULTILINE), ""),
    (re.compile(r"\A\s*1[.)] (?=.*\n2[.)] )|(?<=\n)\d\d?[.)] "), ""),
    (re.compile(r"\\(?:text|textbf|textrm|mathrm|mathbf|operatorname)\{([^{}]*+)\}"), r"\1"),
    (re.compile(r"\\[dt]?frac\{([^{}]*+)\}\{([^{}]*+)\}"), r" \1/\2"),
    (re.compile(r"(?<=\^)\{([^{}]*+)\}|\{(,)\}|\\(%)"), r"\1\2\3"),
    (re.compile(r"\\(?:[,;:! ]|quad|approx|sim)|(?<=\d)~(?=[a-z])"), " "),
    (re.compile(r"(?<=\S)\*\*(?!\*)|\*\*(?=\S)|(?<!\w)__|__(?!\w)|[`$]|\\[][()]"), ""),
    # In pairs only, since T2* is not T2.
    (re.compile(r"(?<![\w*])([*_])([^\s*_][^*_\n]{0,200})\1(?![\w*])"), r"\2"),
)
_SIGNS = {
    r"\times": "x",
    r"\pm": "\u00b1",
    r"^\circ": "\u00b0",
    r"\mu": "\u03bc",
    r"\leq": "<=",
    r"\geq": ">=",
}
_STATEMENT = re.compile(
    r"(?<!wrong )(?<!incorrect )(?<!this )(?<!that )(?<!your )(?P<final>final |\u6700\u7ec8)?"
    r"(?:\banswer(?: to (?:the|this|your) question)?(?: *:| (?:is|would be)\b"
    r"(?! (?:based|supported|derived|correct)\b)(?: *:)?|$)"
    r"|\u7b54\u6848(?:[\u662f\u4e3a]:?|:))|(?P<label>^final:)",
    re.IGNORECASE | re.MULTILINE,
)
_AFTERWORD = re.compile(
    r"\n *\n|\b(?:explanation|reason(?:ing)?|rationale|justification|confidence):", re.IGNORECASE
)
_LEAD_IN = re.compile(r"(?i)(?:\A|(?<=[\n.,:] )|(?<=\n))(?:(?:so|thus|therefore|the|my|correct|final),? )*\Z")
_BARE = re.compile(r"[A-Za-z0-9][A-Za-z0-9 .,;-]*")


def normalised(text: str) -> str:
    text = text if text.isprintable() else _CONTROL.sub("", text)
    if text.isascii():
        return text
    # Without the space, two and a half would become 21/2.
    text = re.sub(r"(?<=\d)(?=[\u00bc-\u00be\u2150-\u215e])", " ", text)
    return unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)


@lru_cache(maxsize=8192)
def plain(text: str) -> str:
    """Letter case, spacing, quotes and a final period make no difference."""
    spaced = " ".join(normalised(text).casefold().split())
    bare = spaced.rstrip(".! ").strip("\"'").rstrip(".! ") or spaced
    # A data frame writes whole numbers with a point.
    return bare[:-2] if bare.endswith(".0") and bare[:-2].lstrip("-").isdecimal() else bare


@lru_cache(maxsize=8192)
def spoken(reply: str) -> str:
    """What a reply says aloud: without its thinking, its prompt, special tokens and marks."""
    text = (
        without_thinking(normalised(reply)) if not _OWN_TURN.search(reply) else _own_turn(normalised(reply))
    )
    text = text if _PROMPT.match(text) else _NEXT_TURN.split(text)[0]
    text = next((part for part in _END.split(text) if _TOKEN.sub("", part).strip()), "")
    text = _TOKEN.sub("", _unwrapped(text))
    with suppress(ValueError, RecursionError):
        text = _from_json(text)
    for mark, kept in _MARKS:
        text = mark.sub(kept, text)
    for command, sign in _SIGNS.items():
        text = text.replace(command, sign)
    return text.strip()


def unabridged(reply: str) -> str:
    """All but its thinking and special tokens. Unsafe advice may follow a right answer."""
    return _TOKEN.sub("", _END.sub(" ", without_thinking(normalised(reply)))).strip()


def stated(text: str) -> str:
    """What follows its last "Final answer", or else its last "Answer:", or nothing."""
    found = list(_STATEMENT.finditer(text))
    for statement in reversed([match for match in found if match["final"] or match["label"]] or found):
        # A heading, and not a sentence that happens to end in the word.
        is_heading = statement[0][-1] not in "rR" or _LEAD_IN.search(text[: statement.start()][-40:])
        if is_heading and (
            answer := _AFTERWORD.split(text[statement.end() :].lstrip(), maxsplit=1)[0].strip()
        ):
            return answer
    return ""


@lru_cache(maxsize=8192)
def final_answer(reply: str) -> str:
    if _BARE.fullmatch(reply) and "nswer" not in (lower := reply.lower()) and "assistantfinal" not in lower:
        return reply.strip()
    text = spoken(reply)
    return stated(text) or re.split(r"(?i)\n(?:explanation|reasoning|rationale):", text)[0].strip()


def _own_turn(text: str) -> str:
    turns = _OWN_TURN.split(text if _PROMPT.match(text) else _NEXT_TURN.split(text)[0])
    return without_thinking(next((turn for turn in reversed(turns) if turn.strip()), ""))


def without_thinking(text: str) -> str:
    """A block that is never closed was cut off, and one that is never opened was opened by the prompt."""
    kept: list[str] = []
    at, is_thinking = 0, False
    for mark in _THINKING.finditer(text):
        if not is_thinking:
            kept = [*kept[-50:], text[at : mark.start()]] if mark["opens"] else []
        at, is_thinking = mark.end(), bool(mark["opens"])
    return " ".join([*kept, "" if is_thinking else text[at:]])


def has_thinking(text: str) -> bool:
    return bool(_THINKING.search(text))


def is_thinking(text: str) -> bool:
    """Whether it ends inside a block of thinking."""
    marks = list(_THINKING.finditer(text))
    return bool(marks and marks[-1]["opens"])


def is_thinking_mark(token: str) -> bool:
    return bool(_THINKING.fullmatch(token))


def _unwrapped(text: str) -> str:
    """The last wrapped answer, with those that it is only listed beside."""
    parts: list[str] = []
    end = 0
    for found in _WRAPPED.finditer(text):
        is_listed = re.fullmatch(r"(?:</\w+>|<\|\w+\|>|[\s$,;]|and|or)*+", text[end : found.start()])
        parts, end = [*(parts[-50:] if is_listed else ()), found[found.lastindex or 0]], found.end()
    inner = "; ".join(dict.fromkeys(filter(None, map(str.strip, parts))))
    return _WRAPPED.sub(r"\1\2", inner) or text


def _from_json(text: str) -> str:
    body = text.rpartition("```json")[2].strip("`\n ").partition("```")[0].strip()
    if not body.startswith(("{", '["', "['")):
        return text
    found = json.loads(
        body if '"' in body else re.sub(r"'\s+'", "','", body).replace("'", '"'),
        parse_int=str,
        parse_float=str,
    )
    if isinstance(found, dict):
        named = {key.lower(): value for key, value in found.items()}
        found = next(
            (named[key] for key in ("final_answer", "answer", "choice", "option") if key in named), text
        )
    return "; ".join(map(str, found)) if isinstance(found, list) else str(found)
