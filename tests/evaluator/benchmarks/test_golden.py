"""Against values from the official evaluators, which are read in place."""

import json

import pytest

from evaluator.benchmarks import find_config, format_of
from evaluator.benchmarks.runs import read_run
from evaluator.errors import InputError
from evaluator.metrics.benchmarks import vqa_med
from evaluator.metrics.benchmarks.deeptumor_types import answer_type
from evaluator.metrics.benchmarks.vqa_med_words import CONTRACTIONS, STOP_WORDS
from evaluator.metrics.texts import bleu, meteor
from evaluator.scoring.scores import score
from tests.support.challenges import as_answer
from tests.support.needs import golden_cases

# Officially refused, but only for how the file was saved.
FORGIVEN = {"byte_order_mark", "trailing_blank_line", "space_after_id"}


def score_files(competition, number, references, predictions):
    task = find_config(competition).task(number)
    items = format_of(task).references(references)
    return score(task, items, read_run(task, predictions, items))


@pytest.mark.parametrize("case", golden_cases(images=False))
def test_a_complete_run_scores_as_officially_and_an_incomplete_one_is_refused(
    scoring_data, reader_model, case
):
    files = (
        case["competition"],
        case["task"],
        scoring_data / case["references"],
        scoring_data / case["predictions"],
    )
    if case.get("incomplete"):
        with pytest.raises(InputError, match="is missing ids: '"):
            score_files(*files)
        return
    result = score_files(*files)
    expected = case["expected"] | {k: v for k, v in case.get("alternates", {}).items() if "threshold" in k}
    assert {name: result.scores[name] for name in expected} == pytest.approx(expected, abs=case["tolerance"])
    for dimension, groups in case.get("by_group", {}).items():
        assert result.by_group[dimension].keys() == groups.keys()
        for group, values in groups.items():
            ours = {name: result.by_group[dimension][group][name] for name in values}
            assert ours == pytest.approx(values, abs=case["tolerance"]), group


def test_vqa_med_files_get_the_official_verdict_on_their_content(scoring_data, tmp_path):
    for case in json.loads((scoring_data / "golden/vqa-med-2021/validation.json").read_text()):
        (references := tmp_path / "references.txt").write_bytes(case["references_text"].encode())
        (run := tmp_path / "run.txt").write_bytes(case["predictions_text"].encode())
        if case["accepted"] or case["name"] in FORGIVEN:
            assert score_files("vqa-med-2021", case["task"], references, run).scores["bleu"] == 1, case
        else:
            with pytest.raises(InputError, match=r"run\.txt"):
                score_files("vqa-med-2021", case["task"], references, run)


def test_the_word_lists_are_the_official_ones(scoring_data):
    def official(name):
        return json.loads((scoring_data / "data" / f"{name}.json").read_text())

    assert {word for word in official("stopwords_english") if "'" not in word} == STOP_WORDS
    can_match = {k: v for k, v in official("vqa_contractions").items() if k == k.lower() and k != v}
    assert can_match == CONTRACTIONS
    assert {
        word for word in official("sentence_abbreviations") if len(word.strip(". ")) > 1
    } == meteor.ABBREVIATIONS
    types, stems = official("deeptumorvqa_answer_types"), official("vqa_med_stems")
    assert {subtype: answer_type(subtype, "") for subtype in types} == types
    assert {word: vqa_med.stemmer().stem(word) for word in stems} == stems


def test_the_edge_cases_are_cut_into_the_official_tokens(scoring_data):
    for row in json.loads((scoring_data / "golden/gi-2025/1/edge/expected.json").read_text())["items"]:
        assert list(bleu.tokens(row["prediction"])) == row["bleu_tokens"]
        assert list(meteor.tokens(row["prediction"])) == row["meteor_tokens"]


def test_gi_has_six_question_types_and_neuroonco_606_traps(scoring_data):
    gi = format_of(find_config("gi-2025").task(1)).references(
        scoring_data / "real/kvasir-vqa/kvasir_vqa_rows.csv"
    )
    types = {item.first_group("question_type") for item in gi}
    assert types == {"yes/no", "single choice", "multiple choice", "colour", "location", "count"}
    task = find_config("mm-neuroonco").task(1)
    items = format_of(task).references(
        scoring_data / "real/mm-neuroonco/mm-neuroonco_benchmark_closed_v1.0.json"
    )
    scores = score(task, items, {item.key: as_answer("E") for item in items}).scores
    assert (scores["trap_accuracy"], scores["accuracy"]) == (1, pytest.approx(606 / 3190))
