"""Finding and ordering names as people read them."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

# Unicode does not take these apart, though keyboards without them do.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"})  # noqa: RUF001


def folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).translate(_PLAIN)


def matches(search: str, *texts: str) -> bool:
    """Each word is somewhere in the texts, whatever its accents and case. A number is there whole."""
    return finder(search)(folded(" ".join(texts)))


def finder(search: str) -> Callable[[str], bool]:
    """The same for many texts, which are folded already."""
    words = folded(search).split()
    numbers = [re.compile(rf"(?<!\d){word}(?!\d)") for word in words if word.isdecimal()]
    return lambda text: all(map(text.__contains__, words)) and all(number.search(text) for number in numbers)


@lru_cache(maxsize=10_000)
def natural(name: str) -> list[tuple[str, int]]:
    """A sort key by which Team 2 comes before Team 10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,99})", folded(name))]
