"""Asks a model behind an endpoint: within a budget, and paying for no request twice."""

import hashlib
import json
import math
import threading
from collections.abc import Container, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from uuid import uuid4

from PIL import Image

from evaluator.answering.questions import Question
from evaluator.answering.scans import Show, data_url
from evaluator.answering.settings import AGENT_TURN_TOKENS, Asking
from evaluator.chat import Chat, Completion, EndpointFailed, Rejected, json_reply
from evaluator.errors import Failed, Reason
from evaluator.inference.spending import Journal, Spending
from evaluator.reading.replies import final_answer, has_thinking
from evaluator.running.guest.site.medvqa_agent import Conversation, Message, opening
from evaluator.running.tools.arguments import Schema
from evaluator.running.tools.rounds import Rounds

_PARALLEL = 4
_ROWS_A_BATCH = 16
# Enough for {"answer": ...} around any allowed answer.
_CHOICE_TOKENS = 64
_FEW = 3


@dataclass(frozen=True)
class Reply:
    text: str = ""
    # The model, as the endpoint names it.
    version: str = ""
    is_refusal: bool = False
    # How the endpoint rejected the request, which then counts as refused.
    rejection: str = ""
    # What its requests have cost, whenever they were made.
    usd: float = 0
    tokens: tuple[int, int] = (0, 0)


class EndpointModel:
    def __init__(
        self,
        chat: Chat,
        asking: Asking,
        journal: Journal,
        spending: Spending,
        stop: threading.Event,
        rounds: Rounds | None = None,
    ) -> None:
        """With `rounds`, it is an agent that may call those tools."""
        self._rounds = rounds
        self._chat, self._asking, self._journal, self._spending = chat, asking, journal, spending
        self._stop = stop
        # Whether it needs room to reason. None until a reply has been cut off.
        self._reasons: bool | None = None

    def replies(
        self, questions: Sequence[Question], show: Show, done: Container[int] = ()
    ) -> Iterator[dict[int, Reply]]:
        """Some at a time, by the question's position."""
        images = lru_cache(maxsize=2 * _PARALLEL)(partial(_data_urls, show))
        waiting = [row for row in range(len(questions)) if row not in done]
        # Rows that ask the same are asked once, unless tools may tell them apart.
        rows_of: dict[tuple[object, str], list[int]] = {}
        for row in waiting:
            case = row if self._rounds else questions[row].scan
            rows_of.setdefault((case, questions[row].prompt), []).append(row)
        alike = list(rows_of.values())
        # The first goes alone, to learn what a request costs.
        batches = [alike[:1], *(alike[at : at + _ROWS_A_BATCH] for at in range(1, len(alike), _ROWS_A_BATCH))]
        has_taken_any, rejection = bool(done), ""
        with ThreadPoolExecutor(_PARALLEL) as pool:
            for batch in batches:
                asked = [questions[rows[0]] for rows in batch]
                replies = list(pool.map(lambda question: self._reply(question, images(question.scan)), asked))
                rejections = [reply.rejection for reply in replies if reply.rejection]
                has_taken_any |= len(rejections) < len(replies)
                if rejections:
                    rejection = rejections[-1]
                    self._require_that_it_answers()
                yield {row: reply for rows, reply in zip(batch, replies, strict=True) for row in rows}
        if rejection and not has_taken_any:
            raise Failed(Reason.ENDPOINT_REFUSED, f"It rejects every question. {rejection}")

    def _require_that_it_answers(self) -> None:
        """A rejection counts as a refusal only if it is about the row, and not about the account's credit."""
        # An agent may be a model that takes only text.
        images = [] if self._rounds else [data_url(Image.new("RGB", (64, 64)))]
        try:
            self._paid_once(f"check {uuid4().hex}", opening("", "Reply with OK.", images), {}, _CHOICE_TOKENS)
        except Rejected as error:
            raise Failed(Reason.ENDPOINT_REFUSED, f"It rejects every request. {error}") from None

    def usd_a_row(self, questions: Sequence[Question], show: Show) -> float:
        """From a few of these, which it asks."""
        few = few_of(questions)
        return sum(reply.usd for batch in self.replies(few, show) for reply in batch.values()) / len(few)

    def _reply(self, question: Question, images: Sequence[str]) -> Reply:
        messages = opening(self._asking.system, question.prompt, images)
        try:
            if self._rounds:
                messages, completions = self._converse(self._rounds, question.index, messages)
            else:
                completions = self._with_room(_key(messages), messages, {}, self._asking.max_new_tokens)
        except Rejected as error:
            return Reply(is_refusal=True, rejection=str(error))
        last = completions[-1]
        text = "" if last.refusal else last.text
        if not last.refusal and question.lacks_answer(text):
            with suppress(Rejected):
                completions += self._choice(_key(messages), messages, question.allowed)
                text = _answer_in(completions[-1].text)
        usd = sum(map(self._spending.price_of, completions))
        counted = [completion.tokens for completion in completions if completion.tokens]
        tokens = sum(read for read, _ in counted), sum(written for _, written in counted)
        return Reply(text, last.model, is_refusal=bool(last.refusal), usd=usd, tokens=tokens)

    def _converse(
        self, rounds: Rounds, index: int, first: list[Message]
    ) -> tuple[list[Message], list[Completion]]:
        """The messages that led to its final reply, and each turn's completions."""
        conversation = Conversation(first, rounds.schemas, rounds.steps, partial(rounds.take, index))
        tokens, completions = max(self._asking.max_new_tokens, AGENT_TURN_TOKENS), []

        def chat(messages: list[Message], tools: list[Schema]) -> dict[str, Any]:
            completions.extend(self._with_room(_key([messages, tools]), messages, {"tools": tools}, tokens))
            return {"content": completions[-1].text, "tool_calls": completions[-1].tool_calls}

        conversation.run(chat)
        return conversation.messages[:-1], completions

    def _choice(self, key: str, messages: list[dict[str, Any]], allowed: Sequence[str]) -> list[Completion]:
        """A server that takes no schema is still told the allowed answers in words."""
        *before, last = messages
        demand = f"Reply with exactly one of: {', '.join(allowed)}."
        if last["role"] != "user":
            again = [*messages, {"role": "user", "content": demand}]
        elif isinstance(last["content"], str):
            again = [*before, last | {"content": f"{last['content']}\n{demand}"}]
        else:
            again = [*before, last | {"content": [*last["content"], {"type": "text", "text": f"\n{demand}"}]}]
        schema = json_reply("choice", {"answer": {"type": "string", "enum": list(allowed)}})
        return self._with_room(f"{key} choice", again, {"response_format": schema}, _CHOICE_TOKENS)

    def _with_room(
        self, key: str, messages: list[dict[str, Any]], wishes: Mapping[str, object], tokens: int
    ) -> list[Completion]:
        """The last one counts. A reply that was cut off while thinking is asked for again, with room."""
        paid, roomy_key = self._journal.completions, f"{key} roomy"
        with_room = partial(
            self._paid_once, roomy_key, messages, wishes, tokens + self._asking.thinking_tokens
        )
        if key not in paid and (self._reasons or roomy_key in paid):
            return [with_room()]
        brief = self._paid_once(key, messages, wishes, tokens)
        if not brief.is_cut_off or brief.tool_calls or not self._asking.thinking_tokens:
            return [brief]
        was_thinking = has_thinking(brief.text) or not final_answer(brief.text)
        # Where the server's template has opened the thinking, only its end tells it from a wordy answer.
        if not was_thinking and self._reasons is False and roomy_key not in paid:
            return [brief]
        roomy = with_room()
        was_thinking = was_thinking or has_thinking(roomy.text)
        self._reasons = was_thinking or bool(self._reasons)
        return [brief, roomy] if was_thinking else [roomy, brief]

    def _paid_once(
        self, key: str, messages: list[dict[str, Any]], wishes: Mapping[str, object], tokens: int
    ) -> Completion:
        if earlier := self._journal.completions.get(key):
            return earlier
        if self._stop.is_set():
            raise Failed(Reason.INTERRUPTED)
        options: dict[str, Any] = {"temperature": 0, **wishes}
        # Tools are no wish: without them the model would be another entrant.
        tools = options.pop("tools", ())
        with self._spending.reserving(tokens):
            try:
                completion = self._chat.complete(messages, options, most_tokens=tokens, tools=tools)
            except EndpointFailed as error:
                reason = Reason.ENDPOINT_REFUSED if error.is_lasting else Reason.ENDPOINT_UNAVAILABLE
                raise Failed(reason, f"Its last answer was {error}") from None
            self._journal.put(key, completion, self._spending.charge(completion))
        return completion


def few_of(questions: Sequence[Question]) -> Sequence[Question]:
    """Enough to try an endpoint, and to estimate what it costs."""
    return questions[:: math.ceil(len(questions) / _FEW)]


def _data_urls(show: Show, scan: object) -> list[str]:
    return [data_url(picture) for picture in show(scan)]


def _key(request: object) -> str:
    return hashlib.sha256(json.dumps(request).encode()).hexdigest()[:32]


def _answer_in(text: str) -> str:
    try:
        return str(json.loads(text)["answer"])
    except (ValueError, KeyError, TypeError):
        return text
