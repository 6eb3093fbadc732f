"""Each run's card on an edition, kept as a file beside its statistics."""

from dataclasses import replace
from math import ceil, floor, log10

from pydantic import TypeAdapter

from evaluator.card.model import Card, Cost
from evaluator.running.job import Record, Stage
from portal.context import Portal
from portal.store.files import Files, card_key
from portal.store.tables import Edition, Run
from portal.submissions.visibility import DECIMALS, rounded_run_time

_CARD = TypeAdapter(Card)


def store_card(portal: Portal, run_id: int, edition: Edition, card: Card, *, rows: int) -> None:
    """`rows` are all that the run has answered."""
    with portal.database.reading() as session:
        run = session.get_one(Run, run_id)
        cost = _cost_of(Record.model_validate(run.record), run.submission.model.get("parameters"), rows)
    portal.files.put(card_key(run_id, edition.tag), _CARD.dump_json(replace(card, cost=cost)))


def public_card(files: Files, edition: Edition, run: int, least_group: int) -> Card | None:
    key = card_key(run, edition.tag)
    return (
        _CARD.validate_json(files.get(key)).for_the_public(least_group, DECIMALS) if files.has(key) else None
    )


def _cost_of(record: Record, parameters: int | None, rows: int) -> Cost | None:
    if any(record.api_tokens):
        read, written = (ceil(_two_digits(tokens / rows)) for tokens in record.api_tokens)
        return Cost(tokens=(read, written), usd=_two_digits(record.api_usd / rows) or None)
    if not record.device or Stage.RUN not in record.seconds:
        return None
    # From the run time as the board shows it, so that it tells a team nothing more.
    seconds = rounded_run_time(record.seconds[Stage.RUN]) / rows
    return Cost(
        device=record.device,
        seconds=_two_digits(seconds),
        gpu_mb=record.gpu_mb,
        parameters=parameters,
    )


def _two_digits(figure: float) -> float:
    """Rounded up. Finer figures of hidden rows could tell of them."""
    if not figure:
        return 0
    places = 1 - floor(log10(figure))
    return round(ceil(round(figure * 10.0**places, 6)) / 10.0**places, places)
