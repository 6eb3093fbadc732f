"""A run of several shards: the cut, the steps, and what its team sees and pays."""

import io
import json
import zipfile
from contextlib import closing

import pytest

from evaluator.challenge.inputs import plan_hidden
from evaluator.errors import Reason
from evaluator.kinds import KINDS
from evaluator.limits import Limits
from evaluator.running.gpus import Gpu
from evaluator.running.job import Outcome, Progress, Record, RunnerStatus, Stage
from evaluator.running.local import LocalExecutor
from evaluator.running.places.this_machine import ThisMachine
from evaluator.running.report import Report
from evaluator.running.stages import run_job
from evaluator.running.worker import Worker
from portal.leaderboard.final_runs import queue_final_runs
from portal.queue.health import problems
from portal.store.files import output_key, shard_output_key
from portal.submissions.changes import cancel
from portal.submissions.history import one_submission, own_submissions, run_log
from tests.support.challenges import HIDDEN_QUESTION, large_challenge, right_on, small_challenge, with_metrics
from tests.support.images import noise, output_of
from tests.support.portals import CHAIR, leaderboard
from tests.support.repos import script
from tests.support.servers import until

PREPARED = Progress(stage=Stage.RUN, log="rehearsed", record=Record(python="3", packages={"numpy": "2"}))


@pytest.fixture
def sharded(start_driver, tmp_path):
    """Four public rows, in four shards."""
    limits = "[tasks.limits]\nrun_seconds = 100\noutput_mb = 1"
    return start_driver(small_challenge(tmp_path / "sharded", task=f"shard_rows = 1\n{limits}"))


def begin(driver, name="ada", runner="runner"):
    """Returns the submission, and the lease that has prepared it."""
    submission = driver.submit(driver.user(name))
    lease = driver.queue.lease(runner)
    driver.queue.progress(lease, PREPARED)
    return submission, lease


def seen(driver, submission):
    return driver.latest_run(driver.user("ada"), submission)


def test_a_shard_is_whole_cases_with_the_control_rows_of_its_images(tmp_path):
    challenge = large_challenge(tmp_path / "large", images=200, questions=3, task="shard_rows = 100")
    items = challenge.items(1, "public")
    unique = [item._replace(inputs={"question": item.key}) for item in items]
    challenge.write_split(1, items[0].split, unique)
    challenge = type(challenge)(challenge.folder)
    (test_set, _) = challenge.test_sets(1)
    hidden = plan_hidden(challenge, [test_set], tmp_path)
    images = [set(shard.manifest.files.values()) for shard in hidden.shards]
    assert test_set.reliance.controls and len(hidden.shards) == 6
    assert sum(map(len, images)) == len(set.union(*images)) == 200
    assert sorted(hidden.asked) == sorted([*test_set.asked, *test_set.reliance.control_asked])
    assert all(95 <= len(shard.asked) <= 120 for shard in hidden.shards)
    assert plan_hidden(challenge, [test_set], tmp_path).checksum == hidden.checksum


def test_shards_that_end_in_any_order_score_as_one_run_does(start_driver, tmp_path):
    boards = []
    for rows in (1000, 7):
        driver = start_driver(large_challenge(tmp_path / str(rows), images=20, task=f"shard_rows = {rows}"))
        _, first = begin(driver)
        for lease in reversed([first, *iter(lambda driver=driver: driver.queue.lease("other"), None)]):
            driver.answer(lease, right_on(0.7))
        (row,) = leaderboard(driver.portal).rows
        boards.append((row.scores, row.by_group, row.image_reliance))
    assert boards[0] == boards[1]
    assert driver.portal.files.get(shard_output_key(1, 0)) == b""
    assert json.loads(driver.portal.files.get(output_key(1)))["predictions"]


def test_generated_images_are_joined_too():
    shards = [[[noise(0), noise(1)], [noise(2), noise(3)]], [[noise(4), noise(5)]]]
    limits, joined = Limits(images_per_prompt=2), io.BytesIO()
    KINDS["images"].join([(output_of(shard, limits), len(shard)) for shard in shards], limits, joined)
    whole = zipfile.ZipFile(io.BytesIO(output_of([*shards[0], *shards[1]], limits)))
    archive = zipfile.ZipFile(joined)
    assert {name: archive.read(name) for name in archive.namelist()} == {
        name: whole.read(name) for name in whole.namelist()
    }


def test_no_shard_is_given_out_before_the_rehearsal_has_passed(sharded):
    sharded.submit(sharded.user("ada"))
    first = sharded.queue.lease("runner")
    assert sharded.queue.lease("other") is None
    sharded.queue.progress(first, PREPARED)
    second = sharded.queue.lease("other")
    assert (second.job.preparation, second.job.earlier.packages) == (first.job.preparation, {"numpy": "2"})
    assert second.job.hidden != first.job.hidden


def test_teams_take_turns_shard_by_shard(sharded, clock):
    for name in ("ada", "bob"):
        sharded.submit(sharded.user(name))
    served = []
    while lease := sharded.queue.lease("runner"):
        served.append(lease.job.repo_id[:3])
        sharded.answer(lease)
        clock.advance(seconds=1)
    assert served == ["ada", "bob"] * 4


def test_a_lost_shard_runs_again_alone_however_often_and_costs_nothing_more(sharded, clock):
    submission, first = begin(sharded)
    sharded.answer(first)
    lost = set()
    for _ in range(30):
        lost.add(sharded.queue.lease("doomed").job.hidden.checksum)
        sharded.queue.resume(dead_runner="doomed")
        clock.advance(minutes=16)
    again = []
    while lease := sharded.queue.lease("runner"):
        again.append(lease.job.hidden.checksum)
        sharded.answer(lease)
    assert (len(lost), len(again), first.job.hidden.checksum in again) == (1, 3, False)
    assert seen(sharded, submission).state == "scored"
    assert "lost its runner" in one_submission(sharded.portal, sharded.user("chair"), submission).flags[0]


def test_a_team_sees_quarters_and_not_when_a_shard_begins_or_ends(start_driver, tmp_path):
    driver = start_driver(large_challenge(tmp_path / "large", images=12, questions=1, task="shard_rows = 1"))
    submission, lease = begin(driver)
    views = []
    while lease:
        views.append(seen(driver, submission))
        driver.queue.progress(lease, PREPARED.model_copy(update={"record": Record(seconds={"run": 77})}))
        driver.answer(lease)
        views.append(seen(driver, submission))
        lease = driver.queue.lease("runner")
        if lease:
            driver.queue.progress(lease, Progress(stage=Stage.INSTALL, log="another machine's log"))
    distinct = [view for number, view in enumerate(views) if view not in views[:number]]
    assert [(view.state, view.percent_answered) for view in distinct] == [
        *(("running", percent) for percent in (0, 25, 50, 75)),
        ("scored", None),
    ]
    assert "another" not in run_log(driver.portal, driver.user("ada"), views[0].id)


def test_the_time_limit_bounds_the_sum_while_shards_are_at_work(sharded):
    submission, first = begin(sharded)
    output = json.dumps({"predictions": [{"index": 0, "answer": "yes"}]}).encode()
    sharded.queue.complete(
        first, Outcome(progress=PREPARED.model_copy(update={"script_seconds": 40})), output
    )
    second, third = sharded.queue.lease("runner"), sharded.queue.lease("runner")
    for lease in (second, third):
        sharded.queue.progress(lease, PREPARED)
    assert (second.job.spent_seconds, sharded.queue.renew(second, 35)) == (40, True)
    assert (sharded.queue.renew(third, 26), sharded.queue.renew(second, 35)) == (False, False)
    run = seen(sharded, submission)
    assert (run.reason, run.uses_quota, sharded.queue.lease("runner")) == ("timeout", True, None)


def test_the_output_limit_bounds_the_sum(sharded):
    submission, first = begin(sharded)
    for lease in (first, sharded.queue.lease("runner")):
        sharded.queue.complete(lease, Outcome(progress=PREPARED), b" " * 600_000)
    assert seen(sharded, submission).reason == "output_too_large"


def test_a_cancel_ends_every_shard(sharded):
    submission, first = begin(sharded)
    second = sharded.queue.lease("other")
    cancel(sharded.portal, sharded.user("ada"), submission)
    assert [sharded.queue.renew(first), sharded.queue.renew(second), sharded.queue.lease("runner")] == [
        False,
        False,
        None,
    ]


def test_an_interruption_followed_by_a_failed_install_costs_no_run(driver):
    submission = driver.submit(driver.user("ada"))
    driver.fail(Reason.INTERRUPTED, Stage.RUN)
    driver.fail(Reason.INSTALL_FAILED, Stage.INSTALL)
    run = seen(driver, submission)
    assert (run.state, run.uses_quota) == ("failed", False)


def test_a_runner_that_cannot_repeat_the_preparation_leaves_the_shards_to_the_one_that_could(sharded):
    submission, first = begin(sharded, runner="keeper")
    sharded.fail(Reason.REVISION_NOT_FOUND, Stage.FETCH, sharded.queue.lease("other"))
    assert sharded.queue.lease("other") is None
    for lease in (first, *iter(lambda: sharded.queue.lease("keeper"), None)):
        sharded.answer(lease)
    assert seen(sharded, submission).state == "scored"


def test_a_new_cut_in_mid_run_begins_the_run_anew(sharded):
    submission, first = begin(sharded)
    sharded.answer(first)
    sharded.restart("shard_rows = 1", "shard_rows = 2")
    sharded.run_waiting()
    assert seen(sharded, submission).state == "scored"
    assert leaderboard(sharded.portal).rows[0].scores["accuracy"] == 0.75


def test_a_step_of_two_gpus_waits_for_both_and_is_not_overtaken(start_driver, tmp_path):
    driver = start_driver(small_challenge(tmp_path / "large", task="[tasks.limits]\ngpus = 2"))
    driver.submit(driver.user("ada"))
    assert driver.queue.lease("small", RunnerStatus(gpus=1, free_gpus=1)) is None
    assert "needs 2 GPUs" in problems(driver.portal, CHAIR)[0]
    assert driver.queue.lease("large", RunnerStatus(gpus=4, free_gpus=1)) is None
    assert driver.queue.lease("large", RunnerStatus(gpus=4, free_gpus=2)).job.limits.gpus == 2


SIDE_BY_SIDE = """
    import editable
    marks = Path.home() / "marks"
    with marks.open("a+") as file:
        file.write("hidden " if hidden else "open "), file.seek(0), print("MARKS", file.read())
    print("GPUS", os.environ["CUDA_VISIBLE_DEVICES"], rows[0]["question"])
    print("BEGAN", time.time()), time.sleep(1.5 * hidden), print("ENDED", time.time())
"""
BACKEND = """
import zipfile, os
def build_editable(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/editable-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("editable.pth", os.getcwd())
        wheel.writestr("editable-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: editable\\nVersion: 1")
        wheel.writestr("editable-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("editable-1.dist-info/RECORD", "")
    return "editable-1-py3-none-any.whl"
"""
EDITABLE = {
    "requirements.txt": "-e ./package",
    "package/editable.py": "",
    "package/backend.py": BACKEND,
    "package/pyproject.toml": 'build-system = {requires=[], build-backend="backend", backend-path=["."]}',
}


def times(log, word):
    return [float(line.split()[1]) for line in log.splitlines() if line.startswith(word)]


def test_one_rehearsal_serves_shards_on_all_gpus_and_the_next_waits_for_them(start_driver, machine, tmp_path):
    driver = start_driver(
        small_challenge(tmp_path / "sharded", task="shard_rows = 1\n[tasks.limits]\ngpus = 2")
    )
    (node := tmp_path / "nvidia").touch()
    gpus = [Gpu(f"GPU-{number}", "Card", node) for number in range(8)]
    ada, chair = driver.user("ada"), driver.user("chair")
    first = driver.submit(ada, script(SIDE_BY_SIDE) | EDITABLE)
    # The two share the machine's folder, so only its lock keeps them apart.
    with (
        closing(Worker("one", driver.queue, ThisMachine(machine, gpus=lambda: gpus))) as one,
        closing(Worker("two", driver.queue, ThisMachine(machine, gpus=list))) as two,
    ):
        one.poll()
        until(lambda: seen(driver, first).stage == "run" or not seen(driver, first).is_open)
        until(lambda: run_log(driver.portal, chair, 1, hidden=True).count("BEGAN") == 4 or one.is_idle)
        one.drain()
        second = driver.submit(ada, script(SIDE_BY_SIDE + "    # again\n") | EDITABLE)
        two.poll()
        until(lambda: seen(driver, second).stage == "run" or not seen(driver, second).is_open)
    driver.scoring.score_waiting()
    log, hidden = (run_log(driver.portal, chair, 1, hidden=is_hidden) for is_hidden in (False, True))
    assert seen(driver, first).state == "scored", log + hidden
    assert ("--- rehearse ---" in log, "--- rehearse ---" in hidden) == (True, False)
    assert hidden.count("MARKS open hidden \n") == 4
    assert len({line for line in hidden.splitlines() if line.startswith("GPUS GPU-") and "," in line}) == 4
    assert max(times(hidden, "BEGAN")) < min(times(hidden, "ENDED"))
    later_log = run_log(driver.portal, ada, 2)
    assert max(times(hidden, "ENDED")) < min(times(later_log, "BEGAN"))
    assert "hidden" not in "".join(line for line in later_log.splitlines() if line.startswith("MARKS"))
    assert HIDDEN_QUESTION not in log + later_log + repr(own_submissions(driver.portal, ada))


def test_one_command_answers_the_same_shards_and_bounds_their_sum(run_repo, tmp_path):
    challenge = small_challenge(tmp_path / "sharded", task="shard_rows = 3")
    body = """
for row, own in zip(rows, predictions):
    own["answer"] = ("yes", "no")[sum((folder / row["file_name"]).read_bytes()) % 2]
"""
    whole, _ = run_repo(script(body))
    result, progress = run_repo(script(f"print('ROWS', len(rows))\n{body}"), challenge=challenge)
    assert (result.scores, progress.hidden_log.count("ROWS")) == (whole.scores, 4)
    slow = script("time.sleep(0.7 * hidden)")
    assert run_repo(slow, challenge=challenge, run_seconds=2)[0].failure.reason == Reason.TIMEOUT


def test_shards_are_joined_where_a_repo_could_also_hold_a_file_of_answers(start_driver, tmp_path):
    challenge = small_challenge(tmp_path / "explained", task='accepts = ["repo", "file"]\nshard_rows = 2')
    driver = start_driver(with_metrics(challenge, '"accuracy"', kind="explained"))
    submission = driver.submit(driver.user("ada"))
    driver.run_waiting()
    assert seen(driver, submission).state == "scored"


def test_the_scripts_clock_stops_when_its_job_is_interrupted(sharded, machine):
    sharded.submit(sharded.user("ada"), script("time.sleep(60 * hidden)"))
    lease = sharded.queue.lease("runner")

    def stop_in_the_hidden_run(progress):
        if progress.stage == Stage.RUN:
            report.stop.set()

    report = Report(lease.job, stop_in_the_hidden_run)
    outcome, _ = run_job(LocalExecutor(lease.job, machine, sharded.queue.inputs, report))
    assert outcome.failure.reason == Reason.INTERRUPTED
    assert 0 < report.script_seconds == outcome.progress.script_seconds


def test_after_a_restart_a_final_run_waits_to_hear_from_the_runner_that_has_kept_its_commit(sharded, clock):
    sharded.submit(sharded.user("ada"))
    sharded.run_waiting()
    sharded.close()
    clock.advance(seconds=2)
    queue_final_runs(sharded.portal)
    sharded.restart().runners.since = clock()
    assert sharded.queue.lease("other") is None
    clock.advance(minutes=2)
    assert sharded.queue.lease("other")
