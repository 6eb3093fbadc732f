from datetime import date

import pytest

from evaluator.base_environment import OWN_PYTHON, BaseEnvironment
from evaluator.challenge.folder import Challenge
from evaluator.challenge.lock import LOCK_NAME, write_lock
from evaluator.errors import InputError
from evaluator.running.job import Record
from tests.support.bases import challenge_with_base, lock_of, new_runner
from tests.support.indexes import Index, as_only_index
from tests.support.repos import script

LOADER = BaseEnvironment(requirements=("loader",))
FIRST_VERSIONS = {"loader": "1.0", "parts": "1.0"}
BETWEEN_RELEASES = date(2024, 6, 1)


@pytest.fixture
def index():
    with Index() as index, as_only_index(index):
        release_both(index, "1.0", day="2024-01-01")
        yield index


def release_both(index, version, day="2025-01-01"):
    index.release("loader", version, day=day, requires=["parts"])
    index.release("parts", version, day=day)


def record_of(**packages):
    return Record(python=f"{OWN_PYTHON}.1", packages=packages)


@pytest.mark.parametrize(("is_locked", "later_version"), [(True, "1.0"), (False, "2.0")])
def test_runners_either_side_of_a_release_agree_only_with_a_lock(
    index, machine, run_repo, tmp_path, is_locked, later_version
):
    challenge = challenge_with_base(tmp_path / "own", "loader")
    if is_locked:
        write_lock(challenge.folder, lock_of(challenge.config.asked_base, machine))
    challenge = Challenge(challenge.folder)
    repo = script("import loader, parts; print('imported', loader.VERSION, parts.VERSION)")

    early, _ = run_repo(repo, challenge=challenge, machine=new_runner(machine, tmp_path / "early"))
    release_both(index, "2.0")
    late, progress = run_repo(repo, challenge=challenge, machine=new_runner(machine, tmp_path / "late"))

    assert (early.failure, late.failure) == (None, None)
    assert early.record.packages == FIRST_VERSIONS
    assert late.record.packages == {"loader": later_version, "parts": later_version}
    assert f"imported {later_version} {later_version}" in progress.hidden_log


def test_a_teams_requirements_keep_the_locked_versions_unless_they_pin_others(
    index, machine, run_repo, tmp_path
):
    challenge = challenge_with_base(tmp_path / "own", "loader")
    challenge = challenge.with_lock(lock_of(challenge.config.asked_base, machine))
    release_both(index, "2.0")
    repo = script() | {"requirements.txt": "loader\nparts==2.0\n"}
    result, _ = run_repo(repo, challenge=challenge, machine=new_runner(machine, tmp_path / "runner"))
    assert result.record.packages == {"loader": "1.0", "parts": "2.0"}


def test_the_date_includes_its_own_day_and_nothing_later(index, machine):
    release_both(index, "1.1", day="2024-06-01")
    release_both(index, "1.2", day="2024-06-02")
    lock = lock_of(LOADER.model_copy(update={"packages_as_of": BETWEEN_RELEASES}), machine)
    assert (lock.python, lock.versions) == (OWN_PYTHON, {"loader": "1.1", "parts": "1.1"})


@pytest.mark.parametrize(("torch_line", "sympy"), [("torch", "1.0"), ("torch>=2.9", "2.0")])
def test_the_date_holds_back_all_but_torch_and_what_torch_needs(index, machine, torch_line, sympy):
    release_both(index, "2.0")
    for name in ("sympy", "typing-extensions", "nvidia-cublas-cu12"):
        index.release(name, "1.0")
        index.release(name, "2.0", day="2025-01-01")
    index.release("torch", "2.3.0", requires=["sympy"])
    needs = ["sympy", "typing-extensions>=2", "nvidia-cublas-cu12==2.0"]
    index.release("torch", "2.9.0", day="2025-01-01", requires=needs)
    index.release("torchvision", "0.18.0", requires=["torch==2.3.0"])
    index.release("torchvision", "0.24.0", day="2025-01-01", requires=["torch==2.9.0"])
    asked = BaseEnvironment(
        requirements=("loader", torch_line, "torchvision"), packages_as_of=BETWEEN_RELEASES
    )
    of_torch = {"torch": "2.9.0", "torchvision": "0.24.0", "typing-extensions": "2.0", "sympy": sympy}
    assert lock_of(asked, machine).versions == FIRST_VERSIONS | of_torch


def test_a_runner_follows_the_date_where_there_is_no_lock(index, machine, run_repo, tmp_path):
    release_both(index, "2.0")
    challenge = challenge_with_base(tmp_path / "own", "loader", top="packages_as_of = 2024-06-01")
    result, _ = run_repo(script(), challenge=challenge, machine=new_runner(machine, tmp_path / "runner"))
    assert result.record.packages == FIRST_VERSIONS


def test_an_added_requirement_moves_no_locked_version(index, machine):
    earlier = lock_of(LOADER, machine)
    release_both(index, "2.0")
    index.release("plots", "3.0")
    lock = lock_of(BaseEnvironment(requirements=("loader", "plots")), machine, earlier=earlier)
    assert lock.versions == FIRST_VERSIONS | {"plots": "3.0"}


def test_one_teams_own_pin_does_not_decide_the_lock(index, machine):
    release_both(index, "0.5")
    release_both(index, "2.0")
    records = [record_of(**FIRST_VERSIONS), record_of(**FIRST_VERSIONS), record_of(loader="0.5", parts="1.0")]
    assert lock_of(LOADER, machine, records=records).versions == FIRST_VERSIONS


@pytest.mark.parametrize(
    ("recorded", "parts"),
    [
        pytest.param({"parts": "1.0", "own-method": "0.1"}, "1.0", id="the team's own package"),
        pytest.param({"parts": "1.0.dev7"}, "2.0", id="a version from git"),
        pytest.param({"parts": "not a version", "not a name": "1.0"}, "2.0", id="a damaged record"),
    ],
)
def test_a_lock_takes_from_a_record_only_what_the_base_needs_and_the_index_has(
    index, machine, recorded, parts
):
    release_both(index, "2.0")
    lock = lock_of(LOADER, machine, records=[record_of(loader="1.0", **recorded)])
    assert lock.versions == {"loader": "1.0", "parts": parts}


def test_a_requirement_that_the_index_lacks_is_named(index, machine):
    with pytest.raises(InputError, match=r"(?s)cannot be locked.*no-such-package"):
        lock_of(BaseEnvironment(requirements=("no-such-package",)), machine)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'{"requirements": ["numpy", "pil',
        b"\xff\xfe\x00",
        b"[]",
        b'{"requirements": ["numpy", "pillow"], "python": "3.11"}',
        b'{"requirements": ["numpy", "pillow"], "python": "three", "versions": {}}',
        b'{"requirements": ["numpy", "pillow"], "python": "3.11", "versions": {"numpy": "newest"}}',
    ],
)
def test_a_damaged_lock_is_refused_with_the_fix(challenge, content):
    (challenge.folder / LOCK_NAME).write_bytes(content)
    with pytest.raises(InputError, match=r"challenge\.lock is damaged.*medvqa lock"):
        Challenge(challenge.folder)
