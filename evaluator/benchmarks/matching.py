"""Which question a row of a run file answers."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from evaluator.benchmarks.cells import whole
from evaluator.benchmarks.image_cells import IMAGE_EXTENSION, image_name
from evaluator.items import Item
from evaluator.tables.headers import FRAME_INDEX
from evaluator.tables.rows import Row


class KeyFinder:
    """By its id, else by its image and question, else by its position."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items
        # A portal's rows are stored with their media, and may be part of a source.
        self._is_one_file = len({item.split for item in items}) == 1 and not items[0].media
        self._by_column: dict[str, dict[str, list[str]]] = {}

    def find(self, row: Row, position: int) -> str:
        question = _plain(row.text("question"))
        if "key" in row.cells:
            return self._checked(row, self._by_id(row), question)
        if "image" in row.cells:
            image = _stem(image_name(row))
            keys = self._by_content.get((image, question), [f"{image} {question}".strip()])
            if len(keys) > 1 and not question:
                raise row.error(f"{image} has several questions, so the row needs its id or its question")
            # An image and a question can occur together twice; such rows pair up in their order.
            return keys.pop(0) if len(keys) > 1 else keys[0]
        keys = self._by_content.get((None, question), [])
        if len(keys) == 1 and question:
            return keys[0]
        if not self._count_up:
            raise row.error("the questions have ids of their own, so the row needs its id")
        number = whole(row.text(FRAME_INDEX))
        if not number and self._is_one_file and position < len(self._items):
            number = self._items[position].key
        return self._checked(row, number or str(position), question)

    def _by_id(self, row: Row) -> str:
        """Where the references have several columns of ids, the run means the one of the same name."""
        given, name = row.text("key", required=True), row.own_name("key")
        if name not in self._by_column:
            own = self._by_column[name] = {}
            for item in self._items:
                value = item.inputs.get(name, item.inputs.get(f"other_{name}"))
                if value is not None:
                    own.setdefault(row.as_text(value, name), []).append(item.key)
        given = whole(given)
        keys = self._by_column[name].get(given, [])
        return keys[0] if len(keys) == 1 else given

    def _checked(self, row: Row, key: str, question: str) -> str:
        """A script may have reworded a question, but another row's question shows that the ids are off."""
        own = self._questions.get(key) if question else None
        if own and own not in question and (None, question) in self._by_content:
            raise row.error(f"its question is not that of the id {key[:60]!r}. Were the rows numbered again?")
        image = _stem(image_name(row)) if "image" in row.cells else ""
        if image and self._images.get(key, image) != image and (image, "") in self._by_content:
            raise row.error(f"its image is not that of the id {key[:60]!r}. Were the rows numbered again?")
        return key

    @cached_property
    def _images(self) -> dict[str, str]:
        return {item.key: _stem(item.image_key) for item in self._items if item.image_key != item.key}

    @cached_property
    def _questions(self) -> dict[str, str]:
        return {item.key: _plain(item.inputs.get("question", "")) for item in self._items}

    @cached_property
    def _by_content(self) -> dict[tuple[str | None, str], list[str]]:
        keys: dict[tuple[str | None, str], list[str]] = {}
        for item in self._items:
            image, question = _stem(item.image_key), self._questions[item.key]
            for content in {(image, question), (image, ""), (None, question)}:
                keys.setdefault(content, []).append(item.key)
        return keys

    @cached_property
    def _count_up(self) -> bool:
        numbers = [(item.split, item.key.rpartition("/")[2]) for item in self._items]
        return all(number.isdecimal() for _, number in numbers) and all(
            split != same or int(one) < int(other) for (split, one), (same, other) in pairwise(numbers)
        )


def _plain(question: str) -> str:
    return " ".join(question.split())


def _stem(name: str) -> str:
    return IMAGE_EXTENSION.sub("", name)
