"""Scripts that pass on the two sample rows. The hidden run has eleven."""

import json

import pytest

from evaluator.errors import Reason
from evaluator.items import Split
from evaluator.kinds import KINDS
from evaluator.kinds.faults import Fault
from evaluator.limits import Limits
from evaluator.pipeline import rehearse
from evaluator.running.job import Stage
from evaluator.running.trial import Trial, read_rows
from portal.submissions.reruns import rerun
from tests.support.challenges import HIDDEN_QUESTION, item
from tests.support.images import PAINTER, add_image_task, noise, png
from tests.support.repos import script

STALE = {"predictions_1.json": json.dumps({"predictions": [{"index": n, "answer": "yes"} for n in (0, 1)]})}
BATCHES = "predictions = [p for n in range(len(rows) // 2) for p in predictions[2 * n : 2 * n + 2]]"


@pytest.mark.parametrize(
    "files",
    [
        script("predictions = [predictions[n] for n in range(2)]"),
        script("del predictions[int('7'):]"),
        script(BATCHES),
        script("os.chdir('/tmp')") | STALE,
    ],
    ids=["stops at the sample", "stops later", "drops a batch", "stale file"],
)
def test_a_script_that_cannot_answer_more_rows_fails_in_the_rehearsal(run_repo, files):
    result, progress = run_repo(files)
    assert (progress.stage, result.failure.reason) == (Stage.REHEARSE, Reason.OUTPUT_INVALID)
    assert "not on 11 rows" in result.failure.message and Fault.ROWS_MISSING in result.failure.message
    assert HIDDEN_QUESTION not in progress.log


def test_a_right_script_is_scored_and_its_trial_leaves_nothing(run_repo):
    body = """
        print(rows[:4], len(rows) // 2)
        sizes = {row["img_id"]: (folder / row["file_name"]).stat().st_size for row in rows}
        with (Path.home() / "starts").open("a+") as starts:
            starts.write(f"{len(rows)} "), starts.seek(0), print("STARTS", starts.read())
    """
    result, progress = run_repo(script(body) | STALE)
    assert (result.failure, len(result.warnings)) == (None, 1)
    assert "The repo holds predictions_1.json" in result.warnings[0]
    assert "STARTS 2 11" in progress.log and "STARTS 2 11" in progress.hidden_log


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        (
            "predictions = list({row['img_id']: p for row, p in zip(rows, predictions)}.values())",
            "ROWS_MISSING",
        ),
        ("predictions = [{'index': int(row['img_id'][3:]), 'answer': 'no'} for row in rows]", "INDEX_TWICE"),
    ],
)
def test_one_prediction_an_image_is_only_warned_of_since_no_hidden_image_need_repeat(run_repo, body, fault):
    result, _ = run_repo(script(body))
    (warning,) = result.warnings
    assert result.failure is None
    assert "one prediction for each image or question" in warning and Fault[fault] in warning


def test_rows_keyed_by_a_question_are_warned_of_where_the_sample_has_no_repeat(run_repo, challenge):
    sample = challenge.items(1, Split.SAMPLE)
    challenge.write_split(1, Split.SAMPLE, [one._replace(inputs={"question": one.key}) for one in sample])
    body = "predictions = list({row['question']: p for row, p in zip(rows, predictions)}.values())"
    result, progress = run_repo(script(body), challenge=type(challenge)(challenge.folder))
    assert "one prediction for each image or question" in result.warnings[0]
    assert (progress.stage, result.failure.reason) == (Stage.RUN, Reason.OUTPUT_INVALID)


def test_what_only_may_go_wrong_is_warned_of(run_repo):
    body = """
        for one in predictions:
            one["answer"] = "x" * 90
        predictions[0]["scores"] = "0" * 200_000
        assert hidden or rows == rows[:2]
    """
    result, _ = run_repo(script(body), answer_characters=100, output_mb=1)
    wanted = "has 1.1 MB, and the limit is 1 MB", "has 90 characters", "ended with an error"
    assert result.failure is None
    assert all(words in warning for words, warning in zip(wanted, result.warnings, strict=True))


def test_a_second_try_that_would_take_too_long_is_left_out(run_repo):
    result, progress = run_repo(script("time.sleep(0 if hidden else 1)"), rehearsal_seconds=3)
    assert result.failure is None
    assert "no time for a second try" in progress.log


@pytest.mark.parametrize(
    ("task", "files", "rows", "words"),
    [
        (1, script("for one in predictions: one['answer'] = 'x' * 5000"), 100_000, "the limit is 128 MB"),
        (2, {"submission_task2.py": PAINTER}, 200_000, "the limit is 128 MB"),
        (
            2,
            {"submission_task2.py": ""}
            | {f"generated_images/prompt0001_img000{n}.png": png(noise(n)) for n in (1, 2)},
            2,
            Fault.IMAGES_MISSING,
        ),
    ],
)
def test_validating_refuses_an_output_that_will_not_scale(challenge, machine, hub, task, files, rows, words):
    challenge = add_image_task(challenge)
    hub.push("ada/large", files)
    result = rehearse(challenge, challenge.config.task(task), machine, "ada/large", hidden_rows=rows)
    assert words in result.failure.message


def test_a_commit_that_has_been_scored_is_not_doubted_again(portal, driver, machine):
    submission = driver.submit(ada := driver.user("ada"), script() | STALE)
    driver.run_next(machine)
    assert driver.latest_run(ada, submission).warnings
    rerun(portal, driver.user("chair"), submission)
    driver.run_next(machine)
    again = driver.latest_run(ada, submission)
    assert (again.state, again.warnings) == ("scored", ())


def test_a_trials_rows_have_their_own_names_for_the_samples_files(tmp_path):
    first, second, array = "1" * 32 + ".png", "2" * 32 + ".png", "3" * 32 + ".npy"
    items = [
        item(media=media, inputs={"question": "Is it?"}) for media in ((first, array, second), (second,))
    ]
    manifest = KINDS["answers"].manifest(items, [], Limits())
    sample = manifest.lay_out(tmp_path / "sample", lambda stored, path: path.write_text(stored))
    folder = tmp_path / "trial"
    Trial(sample, 5, has_repeats=False).lay_out(folder)
    rows = read_rows(folder)
    shown = [
        [(folder / n).read_text() for n in (*row["file_names"], *row["array_names"]) if n] for row in rows
    ]
    assert shown == [[first, second, array], [second]] * 2 + [[first, second, array]]
    assert ([row["index"] for row in rows], len({row["img_id"] for row in rows})) == ([0, 1, 2, 3, 4], 5)
