"""What can be known of rows without their pixels, as sparse tables with a column for each fact."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array, hstack

from evaluator.items import Item
from evaluator.metrics.base import Floats, Rows
from evaluator.reading.words import words
from evaluator.reliance.exchanges import Exchanges, Numbers, bags, numbered, one_hot

# Rarer words and questions teach nothing.
LEAST_ROWS = 10
_MOST_COLUMNS = 4_194_301
_MOST_SIBLINGS = 24


def together(*tables: Rows) -> Rows:
    return hstack(tables, format="csr")


def crossed(table: Rows, numbers: Numbers) -> Rows:
    """A column for each pair of a column and a number. Where they are too many, some share one."""
    count = int(numbers.max()) + 1
    width = min(table.shape[1] * count, _MOST_COLUMNS)
    columns = (table.indices.astype(np.int64) * count + np.repeat(numbers, np.diff(table.indptr))) % width
    return csr_array((table.data, columns, table.indptr), shape=(table.shape[0], width))


def of_words(texts: Sequence[str]) -> Rows:
    table = bags(map(words, sorted(set(texts))))[numbered(texts)]
    return table[:, (table.sum(axis=0) >= LEAST_ROWS) | (np.arange(table.shape[1]) == 0)]


def of_wording(texts: Sequence[str]) -> Rows:
    """As written, since a capital or an underscore can mark the right option."""

    def tokens(text: str) -> list[str]:
        shapes = re.sub(r"[a-z]+", "a", re.sub(r"[A-Z]+", "A", re.sub(r"\d+", "0", text)))
        return [*re.findall(r"[^\W_]+|\S", text), f"={text}", f"^{shapes[:1]}", f"${shapes[-1:]}"]

    return bags(map(tokens, sorted(set(texts))))[numbered(texts)]


def of_numbers(values: Floats) -> Rows:
    bins = (np.searchsorted(np.quantile(values, np.arange(1, n) / n), values) for n in (2, 8, 32))
    return together(*map(one_hot, bins))


def of_column(values: Sequence[object]) -> Rows:
    texts = list(map(str, values))
    with suppress(ValueError, TypeError):
        return together(one_hot(numbered(texts)), of_numbers(np.nan_to_num(np.array(values, dtype=float))))
    return together(one_hot(numbered(texts)), of_words(texts))


def of_order(items: Sequence[Item]) -> Rows:
    """The place in the split, which keeps the order of its source, and among the case's rows."""
    seen: Counter[str] = Counter()
    places = []
    for item in items:
        places.append((seen[item.split], seen[f"case {item.case}"]))
        seen.update((item.split, f"case {item.case}"))
    place, in_case = np.array(places).T
    turns = (one_hot(place % period) for period in range(2, 7))
    spans = of_numbers(place / np.array([seen[item.split] for item in items]))
    return together(spans, one_hot(in_case), *turns)


def of_sizes(sizes: Sequence[tuple[int, int, int]]) -> Rows:
    """Of the first image's width and height, and the number of images."""
    width, height, _ = np.array(sizes, dtype=float).T
    return together(
        one_hot(numbered(list(map(str, sizes)))), of_numbers(width * height), of_numbers(width / height)
    )


def of_other_questions(exchanges: Exchanges) -> Rows:
    """Whether each of some questions is asked of the row's image, and each of some words in its others."""
    asked, picture_words = exchanges.asked_of_picture, exchanges.words_of_picture
    questions = asked[:, _most_even(asked.sum(axis=0), asked.shape[0])][exchanges.pictures]
    # A word that stands once in an image's questions is another question's for all of its rows but one.
    sizes = np.bincount(exchanges.pictures)
    rows_with_word = sizes @ (picture_words > 0) - (picture_words == 1).sum(axis=0)
    columns = _most_even(rows_with_word, len(exchanges.pictures))
    other_words = picture_words[:, columns][exchanges.pictures] - exchanges.words_of_row[:, columns]
    has_word = other_words.toarray() > 0
    return together(questions, csr_array(np.hstack([has_word, ~has_word]), dtype=float))


def _most_even(counts: Floats, total: int) -> Numbers:
    """The columns that divide the rows most evenly."""
    return np.argsort(-np.minimum(counts, total - counts), kind="stable")[:_MOST_SIBLINGS]


def question_pools(items: Sequence[Item]) -> Numbers:
    """Rows that ask alike: the same but for rare words, or else of one type and with the same first word."""
    questions = [words(str(item.inputs.get("question", ""))) for item in items]
    counts = Counter(word for question in questions for word in set(question))
    pools = np.zeros(len(items), np.int64)
    for keys in (
        [str(question[:1]) for question in questions],
        [
            f"{item.first_group('question_type')} {own[:1]}"
            for item, own in zip(items, questions, strict=True)
        ],
        [" ".join(word for word in question if counts[word] >= LEAST_ROWS) for question in questions],
    ):
        own = numbered(keys)
        pools = np.where(np.bincount(own)[own] >= LEAST_ROWS, own + pools.max() + 1, pools)
    return np.unique(pools, return_inverse=True)[1]
