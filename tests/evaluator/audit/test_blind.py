import json

import pytest

from evaluator.audit.blind import blind_answers
from evaluator.audit.findings import audit
from evaluator.benchmarks import find_config, format_of
from evaluator.items import Answer, Split
from evaluator.scoring.scores import score
from tests.support.challenges import item
from tests.support.sources import from_preset

pytestmark = pytest.mark.slow


def answers(challenge):
    return [prediction["answer"] for prediction in json.loads(blind_answers(challenge, 1))["predictions"]]


@pytest.mark.parametrize(
    ("preset", "file", "least"),
    [
        ("gi-2025", "golden/gi-2025/1/noisy/references.jsonl", 0.6),
        ("mm-neuroonco", "real/mm-neuroonco/mm-neuroonco_benchmark_closed_v1.0.json", 0.69),
    ],
)
def test_it_is_the_audits_best_guesser_and_beats_the_commonest_answer(
    scoring_data, tmp_path, preset, file, least
):
    challenge = from_preset(tmp_path / "challenge", preset)
    items = format_of(task := find_config(preset).task(1)).references(scoring_data / file)
    challenge.write_split(1, Split.PUBLIC, items)
    scores = score(
        task, items, dict(zip((row.key for row in items), map(Answer, answers(challenge)), strict=True))
    )
    print(preset, scores.scores)
    assert scores.scores[task.rank_by] == pytest.approx(audit(challenge, challenge.stored(1)).blind_score)
    assert scores.scores.get("choice_accuracy", scores.scores["accuracy"]) > least


def test_no_case_is_guessed_from_its_own_references(tmp_path):
    challenge = from_preset(tmp_path / "challenge")
    items = [
        item(
            f"answer {case}",
            key=f"{case}-{turn}",
            image_key=f"image {case}",
            inputs={"question": f"Sign {case}?"},
        )
        for case in range(30)
        for turn in range(12)
    ]
    challenge.write_split(1, Split.PUBLIC, items)
    assert not any(guess in row.references for guess, row in zip(answers(challenge), items, strict=True))
