"""The report's section on whether the entries look at the images, and whether the test set can tell."""

from collections.abc import Callable

from evaluator.audit.findings import METHOD, Audit
from evaluator.ranking.paper import Section, Table, score_text
from portal.leaderboard.figures import reliance_figures
from portal.leaderboard.model import Leaderboard, LeaderboardRow

_RELIANCE = (
    "Image reliance is a submission's {metric}, less its {metric} on the same rows with other cases' images "
    "(after arXiv:2603.03437). Where a question is asked of several cases, the answer for one is scored "
    "against the other's reference. Elsewhere pairs of images swapped all their questions in control rows, "
    "which were part of the same run and counted for nothing else. Intervals are Student's at 95%, on a "
    "bootstrap variance that is robust to both cases of each pair."
)
_SUSPECTS = (
    "Organizers could list the rows on which most of the strongest submissions agreed against the reference. "
    "References that they corrected in this task: {count}."
)


def image_use(
    board: Leaderboard, audit: Audit | None, corrections: int, name: Callable[[LeaderboardRow], str]
) -> Section:
    metric, where = board.titles[board.scored_by], f"Task {board.task}, {board.split} split"
    measured = [(row, row.image_reliance) for row in board.all_rows if row.image_reliance]
    paragraphs, tables = (
        [_RELIANCE.format(metric=metric) if measured else "Image reliance was not measured."],
        [],
    )
    if measured:
        rows = [
            [
                *(name(row), score_text(row.scores.get(board.scored_by)), score_text(found.value)),
                *(" to ".join(map(score_text, found.interval)), found.verdict, found.method),
            ]
            for row, found in measured
        ]
        header = ["Name", metric, "Reliance", "95% interval", "In words", "From"]
        tables.append(Table(f"{where}: image reliance.", header, rows))
    if audit:
        copies = f"Images that are near copies of another split's: {len(audit.near_copies):,}."
        unchecked = (
            f"Images that were not at hand: {audit.unchecked_images:,}." if audit.unchecked_images else ""
        )
        paragraphs.append(" ".join(filter(None, [METHOD, copies, unchecked, *audit.gaps()])))
        guesses = [
            [probe.name, f"{probe.score:.1%}", "yes" if probe.is_shortcut else "no"] for probe in audit.probes
        ]
        header = ["Guessing from", "Right", "Shortcut"]
        caption = f"{where}: rows answered rightly without the image."
        tables.append(Table(caption, header, [["chance", f"{audit.chance:.1%}", ""], *guesses]))
    paragraphs.append(_SUSPECTS.format(count=corrections))
    return Section(f"Task {board.task}: use of the image", paragraphs, tables, reliance_figures(board))
