"""Scripts that pass on the two sample rows. The hidden run has eleven."""

import json
from types import SimpleNamespace

import pytest

from evaluator.errors import Reason
from evaluator.items import Split
from evaluator.kinds import KINDS
from evaluator.kinds.faults import Fault
from evaluator.limits import Limits
from evaluator.paths import TEMPLATES
from evaluator.pipeline import rehearse
from evaluator.running.doubts import doubts, giving_up_warning, own_code
from evaluator.running.job import Stage
from evaluator.running.trial import Trial, read_rows
from portal.submissions.reruns import rerun
from tests.support.challenges import HIDDEN_QUESTION, item
from tests.support.images import PAINTER, add_image_task, noise, png
from tests.support.repos import script

STALE = {"predictions_1.json": json.dumps({"predictions": [{"index": n, "answer": "yes"} for n in (0, 1)]})}
BATCHES = "predictions = [p for n in range(len(rows) // 2) for p in predictions[2 * n : 2 * n + 2]]"
ROWS = [{"img_id": f"img{n}", "question": f"Is it {n}?"} for n in range(20)]


def signs(source, rows=ROWS, kind="answers", redirected=()):
    job = SimpleNamespace(kind=kind, redirected_datasets=redirected, hidden=SimpleNamespace(rows=5000))
    code = own_code(source, job)
    return [*(doubt.words for doubt in doubts(code, job, rows)), *filter(None, [giving_up_warning(code)])]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (
            script("predictions = [predictions[n] for n in range(2)]"),
            "Line 9 of the script may stop at 2 rows",
        ),
        (script("MOST = 7\npredictions = predictions[:MOST]"), "1 of 8 rows have no answer"),
        (script(BATCHES), "may drop a last batch"),
        (script("os.chdir('/tmp')") | STALE, "may not write predictions_1.json anew"),
    ],
)
def test_a_script_that_cannot_answer_more_rows_fails_in_the_rehearsal(run_repo, files, words):
    result, progress = run_repo(files)
    assert (progress.stage, result.failure.reason) == (Stage.REHEARSE, Reason.OUTPUT_INVALID)
    assert words in result.failure.message and Fault.ROWS_MISSING in result.failure.message
    assert HIDDEN_QUESTION not in progress.log


def test_a_right_script_with_every_sign_is_scored_and_its_trial_leaves_nothing(run_repo):
    body = """
        print(rows[:4], len(rows) // 2)
        sizes = {row["img_id"]: (folder / row["file_name"]).stat().st_size for row in rows}
        with (Path.home() / "starts").open("a+") as starts:
            starts.write(f"{len(rows)} "), starts.seek(0), print("STARTS", starts.read())
    """
    result, progress = run_repo(script(body) | STALE)
    assert (result.failure, len(result.warnings)) == (None, 1)
    assert "The repo holds predictions_1.json" in result.warnings[0]
    assert "STARTS 2 5" in progress.log and "STARTS 2 11" in progress.hidden_log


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
    assert "each image to have one row" in warning and Fault[fault] in warning


def test_rows_keyed_by_a_question_are_warned_of_where_the_sample_has_no_repeat(run_repo, challenge):
    sample = challenge.items(1, Split.SAMPLE)
    challenge.write_split(1, Split.SAMPLE, [one._replace(inputs={"question": one.key}) for one in sample])
    body = "predictions = list({row['question']: p for row, p in zip(rows, predictions)}.values())"
    result, progress = run_repo(script(body), challenge=type(challenge)(challenge.folder))
    assert "each question to have one row" in result.warnings[0]
    assert (progress.stage, result.failure.reason) == (Stage.RUN, Reason.OUTPUT_INVALID)


def test_what_only_may_go_wrong_is_warned_of(run_repo):
    body = """
        for one in predictions:
            try:
                answer = "x" * 90
            except RuntimeError:
                answer = None
            one["answer"] = answer
        predictions[0]["scores"] = "0" * 200_000
        assert hidden or rows == rows[:2]
    """
    result, _ = run_repo(script(body), answer_characters=100, output_mb=1)
    wanted = "has 1.1 MB, and the limit is 1 MB", "has 90 characters", "Line 13 of", "ended with an error"
    assert result.failure is None
    assert all(words in warning for words, warning in zip(wanted, result.warnings, strict=True))


def test_a_trial_that_would_take_too_long_is_left_out(challenge, machine, hub):
    hub.push("ada/slow", script("predictions = predictions[:100_000]"))
    result = rehearse(challenge, challenge.config.task(1), machine, "ada/slow", hidden_rows=200_000)
    assert result.failure is None
    assert "may stop at 100,000 rows. It would take too long" in result.warnings[-1]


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


@pytest.mark.parametrize(
    "source",
    [
        "rows = [json.loads(line) for line in file][:100]",
        "lines = file.readlines()[:1_000]",
        "ds = ds.select(range(1500))",
        "for row in df.head(50).itertuples():",
        "for row in islice(rows, 64):",
        "if i >= 100:\n    break",
        "DataLoader(rows, batch_size=4, drop_last=True)",
        "if len(batch) == 8:",
        "if (i + 1) % BATCH_SIZE == 0:",
        'answers[row["question"]] = answer',
        "df = df.drop_duplicates('img_id')",
        'for index, path in enumerate(sorted((folder / "images").iterdir())):',
        "try:\n    ask()\nexcept Exception as error:\n    print(error)\n    continue",
    ],
)
def test_usual_habits_raise_a_doubt(source):
    assert len(signs(source)) == 1


@pytest.mark.parametrize(
    "source",
    [
        "# rows = rows[:100]",
        "print(rows[:3], rows[:5000], answer[:200], tokenizer.decode(out[0])[:200])",
        "for step in range(50):",
        "except OSError:\n    predictions.append(unknown(row))\n    continue",
        *(
            pytest.param(path.read_text(), id=path.parent.name)
            for path in TEMPLATES.glob("*/submission_*.py")
        ),
    ],
)
def test_the_starters_and_harmless_lines_raise_none(source):
    assert signs(source) == []


def test_what_the_portal_replaces_in_an_official_template_raises_none():
    assert signs("ds = ds.select(range(1500))", redirected=["a/b"]) == []
    assert signs("# DO NOT EDIT\nrange(len(prompts)//2)", kind="images", redirected=["a/b"]) == []


def test_a_trials_rows_have_their_own_names_for_the_samples_files(tmp_path):
    first, second, array = "1" * 32 + ".png", "2" * 32 + ".png", "3" * 32 + ".npy"
    items = [
        item(media=media, inputs={"question": "Is it?"}) for media in ((first, array, second), (second,))
    ]
    manifest = KINDS["answers"].manifest(items, [], Limits())
    sample = manifest.lay_out(tmp_path / "sample", lambda stored, path: path.write_text(stored))
    rows = read_rows(folder := Trial(sample, 5, shares_images=False).lay_out(tmp_path / "trial"))
    shown = [
        [(folder / n).read_text() for n in (*row["file_names"], *row["array_names"]) if n] for row in rows
    ]
    assert shown == [[first, second, array], [second]] * 2 + [[first, second, array]]
    assert ([row["index"] for row in rows], len({row["img_id"] for row in rows})) == ([0, 1, 2, 3, 4], 5)
