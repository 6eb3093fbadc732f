"""The cards of a ranking's submissions, as tables of the export and as a section of the report."""

from collections.abc import Callable, Iterator, Sequence

from evaluator.card import words
from evaluator.card.model import Card
from evaluator.perturbing.names import OTHER_IMAGE
from evaluator.ranking.paper import Section, Table
from portal.leaderboard.figures import cost_figures
from portal.leaderboard.model import Leaderboard, LeaderboardRow

_Cells = Sequence[object]
_WHOSE = ["team", "task", "submission_id", "split", "phase", "release"]
_METHOD = (
    "A group's interval is Wilson's on its effective number of cases, or Student's for a metric without "
    "bounds. A gap's interval joins those of its groups (Newcombe 1998), and is corrected for all pairs of "
    "groups of that submission by Tukey's range. A gap is called real where that interval excludes 0. "
    "Changed images were asked in a step of their own, and are compared with the same rows unchanged "
    "(Agresti and Min 2005). Seconds are the run's time, rounded up, over its rows; GPU memory is that of "
    "the rehearsal."
)


def card_tables(boards: Sequence[Leaderboard]) -> dict[str, tuple[list[str], Sequence[_Cells]]]:
    parts = {
        "subgroups": ("metric column group cases value low high", _groups),
        "gaps": ("metric column better worse value low high is_real", _gaps),
        "robustness": ("metric change rows value low high", _changes),
        "costs": ("device seconds gpu_mb parameters tokens_in tokens_out usd", _cost),
    }
    cards = [
        ((row.team, board.task, row.submission, board.split, board.phase, board.release), row.card)
        for board in boards
        for row in board.all_rows
        if row.card
    ]
    return {
        name: (
            [*_WHOSE, *header.split()],
            [(*whose, *cells) for whose, card in cards for cells in cells_of(card)],
        )
        for name, (header, cells_of) in parts.items()
    }


def cards_section(board: Leaderboard, name: Callable[[LeaderboardRow], str]) -> Section | None:
    cards, where = (
        [(name(row), row.card) for row in board.all_rows if row.card],
        f"Task {board.task}, {board.split} split",
    )
    gaps = [
        [
            team,
            column,
            own.gap.worse,
            own.gap.better,
            f"{own.gap.value:.2f}",
            words.interval_words(own.gap.interval),
            "yes" if own.gap.is_real else "no",
        ]
        for team, card in cards
        for column, own in card.subgroups.items()
        if own.gap
    ]
    changes = [
        [team, change, str(own.rows), *words.change_words(own)]
        for team, card in cards
        for change, own in (
            card.robustness | ({OTHER_IMAGE: card.other_images} if card.other_images else {})
        ).items()
    ]
    costs = [
        [team, finding.text] for team, card in cards if card.cost for finding in words.of_cost(card.cost)
    ]
    tables = [
        Table(
            f"{where}: the largest gaps between groups.",
            ["Name", "By", "Worse", "Better", "Gap", "95% interval", "Real"],
            gaps,
        ),
        Table(
            f"{where}: the score's change with changed images.",
            ["Name", "Image", "Rows", "Change", "95% interval"],
            changes,
        ),
        Table(f"{where}: cost.", ["Name", "Cost"], costs),
    ]
    tables = [table for table in tables if table.rows]
    return (
        Section(f"Task {board.task}: groups, robustness and cost", [_METHOD], tables, cost_figures(board))
        if tables
        else None
    )


def _groups(card: Card) -> Iterator[_Cells]:
    for column, own in card.subgroups.items():
        for group in own.groups:
            yield card.metric, column, group.name, group.cases, group.value, *(group.interval or (None, None))


def _gaps(card: Card) -> Iterator[_Cells]:
    for column, own in card.subgroups.items():
        if gap := own.gap:
            yield (
                card.metric,
                column,
                gap.better,
                gap.worse,
                gap.value,
                *(gap.interval or (None, None)),
                gap.is_real,
            )


def _changes(card: Card) -> Iterator[_Cells]:
    for name, change in (*card.robustness.items(), (OTHER_IMAGE, card.other_images)):
        if change and change.is_unanswered:
            yield card.metric, name, change.rows, None, None, None
        elif change:
            yield card.metric, name, change.rows, change.value, *(change.interval or (None, None))


def _cost(card: Card) -> Iterator[_Cells]:
    if cost := card.cost:
        yield (
            cost.device,
            cost.seconds,
            cost.gpu_mb,
            cost.parameters,
            *(cost.tokens or (None, None)),
            cost.usd,
        )
