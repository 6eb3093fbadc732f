from dataclasses import replace

import pytest

from evaluator.errors import Reason
from evaluator.items import Split
from evaluator.running.gpus import Gpu
from evaluator.running.job import Stage
from tests.support.challenges import small_challenge
from tests.support.repos import STARTER, script, wheel


def test_the_starter_is_scored_and_its_environment_recorded(run_repo):
    result, _ = run_repo(STARTER)
    assert result.failure is None
    assert set(result.scores) == {Split.PUBLIC, Split.PRIVATE}
    assert set(result.record.packages) == {"numpy", "pillow"}
    assert result.record.device == "CPU"
    assert list(result.record.seconds) == list(Stage)[1:]


@pytest.mark.parametrize(
    ("body", "limits", "reason"),
    [
        ("raise ValueError", {}, Reason.CRASHED),
        ("time.sleep(60)", {"rehearsal_seconds": 1}, Reason.TIMEOUT),
        ("hog = b'x' * (400 << 20); time.sleep(60)", {"memory_mb": 200}, Reason.OUT_OF_MEMORY),
        (
            "os.fork(); os.fork(); hog = b'x' * (90 << 20); time.sleep(60)",
            {"memory_mb": 200},
            Reason.OUT_OF_MEMORY,
        ),
        (
            "fd = os.memfd_create(''); [os.write(fd, bytes(1 << 20)) for _ in range(300)]; time.sleep(60)",
            {"memory_mb": 200},
            Reason.OUT_OF_MEMORY,
        ),
        (
            "[Path(f'/tmp/{n}').write_bytes(b'x' * (4 << 20)) for n in range(4)]",
            {"disk_mb": 10},
            Reason.DISK_LIMIT,
        ),
        (
            "import tempfile; kept = [tempfile.TemporaryFile() for _ in range(4)]\n"
            "[file.write(b'x' * (4 << 20)) for file in kept]; time.sleep(60)",
            {"disk_mb": 10},
            Reason.DISK_LIMIT,
        ),
        ("[os.fork() or time.sleep(60) for _ in range(40)]", {"processes": 20}, Reason.CRASHED),
        ("sys.exit()", {}, Reason.OUTPUT_MISSING),
        ("predictions.pop()", {}, Reason.OUTPUT_INVALID),
        (
            "os.symlink(folder / 'metadata.jsonl', 'predictions_1.json'); sys.exit()",
            {},
            Reason.OUTPUT_INVALID,
        ),
        ("predictions[0]['padding'] = 'x' * (2 << 20)", {"output_mb": 1}, Reason.OUTPUT_TOO_LARGE),
    ],
)
def test_a_bad_script_fails_with_its_reason_and_keeps_its_log(run_repo, body, limits, reason):
    result, progress = run_repo(script(f"print('last words')\n{body}"), **limits)
    assert (result.failure.reason, result.failure.fault) == (reason, "participant")
    assert progress.stage == Stage.REHEARSE
    assert "last words" in progress.log


def test_memory_that_forked_workers_share_counts_once(run_repo):
    body = """
        data = b'x' * (100 << 20)
        for _ in range(3):
            if not os.fork():
                time.sleep(0.3)
                os._exit(0)
        time.sleep(0.3)
    """
    assert run_repo(script(body), memory_mb=200)[0].failure is None


def test_a_flood_of_output_keeps_its_start_and_its_end(run_repo):
    result, progress = run_repo(
        script("print('first'); print('flood\\n' * 500_000); print('last')"), log_kb=8
    )
    assert result.failure is None
    assert len(progress.log) < 8300
    assert all(word in progress.log for word in ("first", "left out", "last"))


def test_requirements_that_do_not_resolve_show_the_resolvers_message(run_repo):
    result, progress = run_repo(script() | {"requirements.txt": "numpy>2\nnumpy<1\n"})
    assert result.failure.reason == Reason.INSTALL_FAILED
    assert "numpy>2" in progress.log


def test_a_teams_older_pin_wins_and_leaves_the_base_alone(run_repo):
    files = script("import PIL, numpy; print('pillow is', PIL.__version__)")
    pinned, progress = run_repo(files | {"requirements.txt": "\ufeffpillow==11.3.0\r\n"})
    assert "pillow is 11.3.0" in progress.hidden_log
    assert pinned.record.packages["pillow"] == "11.3.0"
    assert "Downloading numpy" not in progress.log.rpartition("Using Python")[2]
    plain, progress = run_repo(files, name="other")
    assert f"pillow is {plain.record.packages['pillow']}" in progress.log
    assert plain.record.packages["pillow"] != "11.3.0"


def test_a_layer_is_reused_until_what_it_was_built_from_changes(run_repo):
    assert "is cached" not in run_repo(STARTER)[1].log
    assert "is cached" in run_repo(STARTER | {"README.md": "new commit"})[1].log
    files = script("import own; print('own', own.value)") | {"requirements.txt": "./own-1-py3-none-any.whl"}
    for value in (1, 2):
        assert f"own {value}" in run_repo(files | wheel("own", "1", {"own.py": f"value = {value}"}))[1].log


def test_the_size_limit_holds_when_the_hub_gives_no_sizes(run_repo, hub):
    hub.gives_sizes = False
    result, _ = run_repo(script() | {"weights": bytes(3 << 20)}, repo_mb=1)
    assert result.failure.reason == Reason.REPO_TOO_LARGE


def test_unchanged_weights_are_downloaded_once(run_repo, hub):
    for version in "12":
        assert run_repo(script(f"# {version}") | {"weights": "large"})[0].failure is None
    assert sum(path.endswith("/weights") for path, _ in hub.requests) == 1


def test_a_slow_rehearsal_warns(run_repo):
    result, _ = run_repo(script("time.sleep(0 if hidden else 1.2)"), run_seconds=3)
    assert result.failure is None
    assert "11 hidden rows take" in result.warnings[0]
    assert run_repo(script())[0].warnings == ()


@pytest.mark.parametrize("then", ["raise", "time.sleep(60)"])
def test_a_hub_that_fails_during_the_rehearsal_is_the_platforms_fault(run_repo, hub, then):
    body = f"""
        from urllib.request import urlopen
        try:
            urlopen("{hub.url}/fail-from-now/429")
        except OSError:
            {then}
    """
    assert run_repo(script(body), rehearsal_seconds=1)[0].failure.fault == "platform"


def test_a_script_that_only_talks_of_an_outage_has_crashed(run_repo):
    assert run_repo(script("sys.exit('503 Service Unavailable')"))[0].failure.reason == Reason.CRASHED


def test_an_earlier_job_leaves_no_pin_home_or_full_cache_to_trip_over(run_repo):
    first = """
        Path(os.environ["HF_HUB_CACHE"], "old").write_bytes(b"x" * (4 << 20))
        hidden or (Path.home() / ".cache").symlink_to("/nowhere")
    """
    assert run_repo(script(first), name="first", disk_mb=10)[0].failure is None
    second = """
        assert not list(Path(os.environ["HF_HUB_CACHE"]).glob("*first"))
        (Path.home() / ".cache").mkdir(exist_ok=True)
        Path("/tmp/large").write_bytes(b"x" * (7 << 20))
    """
    assert run_repo(script(second), disk_mb=10)[0].failure is None


def test_own_repo_shared_and_public_models_load_by_name_in_both_runs(run_repo, hub, tmp_path):
    public = hub.push("maker/public", {"weights": "public weights"})
    shared = hub.push("maker/gated", {"weights": "shared weights"}, gated=True)
    body = f"""
        from huggingface_hub import HfApi, hf_hub_download, snapshot_download
        own = "{run_repo.owner}/model"
        assert Path(snapshot_download(own.upper()), "weights").read_text() == "own weights"
        assert Path(snapshot_download(own, local_dir="copy"), "weights").read_text() == "own weights"
        assert Path(HfApi().snapshot_download(own), "weights").read_text() == "own weights"
        assert Path(own, "weights").read_text() == "own weights"
        assert Path(hf_hub_download("maker/gated", "weights")).read_text() == "shared weights"
        assert Path(hf_hub_download("maker/public", "weights")).read_text() == "public weights"
    """
    files = script(body) | {"weights": "own weights", "requirements.txt": "huggingface_hub"}
    challenge = small_challenge(tmp_path / "sharing", top='shared_models = ["maker/gated"]')
    result, progress = run_repo(files, challenge=challenge)
    assert result.failure is None, progress.log + progress.hidden_log
    assert (result.record.models["maker/public"], result.record.models["maker/gated"]) == (public, shared)
    assert {token for path, token in hub.requests if "maker/public" in path} == {""}


def test_only_the_jobs_gpu_is_visible(run_repo, tmp_path, monkeypatch):
    gpus = [Gpu(f"GPU-{n}", f"Card {n}", tmp_path / f"nvidia{n}", busy=n == 0) for n in range(2)]
    for gpu in gpus:
        gpu.node.touch()
    monkeypatch.setattr("evaluator.running.one_off.find_gpus", lambda: gpus)
    result, progress = run_repo(script(f"print(sorted(p.name for p in Path('{tmp_path}').glob('nvidia*')))"))
    assert "['nvidia1']" in progress.hidden_log
    assert result.record.device == "Card 1"


def test_without_a_sandbox_only_trusted_repos_run(run_repo, machine):
    broken = replace(machine, problem="It is broken.", trusted=[f"{run_repo.owner}/bundled"])
    assert run_repo(script(), machine=broken)[0].failure.reason == Reason.SANDBOX_UNAVAILABLE
    assert run_repo(script(), machine=broken, name="bundled")[0].failure is None
