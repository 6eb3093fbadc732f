from pathlib import Path

import pytest
import typer

from evaluator.running import system_packages
from evaluator.running.hints import hint_for_crash, hint_for_install
from portal.cli.doctor import doctor
from tests.support.bases import challenge_with_base
from tests.support.repos import script

RUNNER = Path("/home/organizer/.medvqa/runner")
NO_SUCH_FILE = "cannot open shared object file: No such file or directory"


def hint_for(error):
    log = f'Traceback (most recent call last):\n  File "{RUNNER}/script.py", line 1, in <module>\n{error}\n'
    return hint_for_crash(log, RUNNER)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("ModuleNotFoundError: No module named 'cv2'", "Add opencv-python-headless to requirements.txt"),
        ("ModuleNotFoundError: No module named 'sklearn'", "Add scikit-learn to"),
        ("ModuleNotFoundError: No module named 'qwen_vl_utils'", "Add qwen-vl-utils to"),
        ("ModuleNotFoundError: No module named 'google.protobuf'", "Add protobuf to"),
        ("ModuleNotFoundError: No module named 'pkg_resources'", "Add setuptools<81 to"),
        ("ModuleNotFoundError: No module named 'PIL.Old'", "This version of pillow has no PIL.Old"),
        (
            "ImportError: This modeling file requires the following packages that were not found in your "
            "environment: einops, timm. Run `pip install einops timm`",
            "Add einops and timm to",
        ),
        (
            "AttributeError: 'Florence2LanguageConfig' object has no attribute 'forced_bos_token_id'",
            "transformers==4.49.0",
        ),
        (f"ImportError: libGL.so.1: {NO_SUCH_FILE}", "opencv-python-headless in place of opencv-python"),
        (f"ImportError: libGL.so.1: {NO_SUCH_FILE}", "the organizers to install libgl1."),
        (f"OSError: libgomp.so.1: {NO_SUCH_FILE}", "Ask the organizers to install libgomp1."),
        (f"OSError: libopenslide.so.0: {NO_SUCH_FILE}", "The runner has no libopenslide.so.0."),
        ("RuntimeError: Failed to find C compiler. Please specify via CC", "install build-essential"),
    ],
)
def test_a_crash_for_want_of_a_package_or_library_names_it(error, words):
    assert words in hint_for(error).text


@pytest.mark.parametrize(
    "error",
    [
        "GatedRepoError: 401 Client Error.\n\nCannot access gated repo for url "
        "http://127.0.0.1:8000/maker/gemma-3.1/resolve/main/config.json.",
        "OSError: You are trying to access a gated repo.\nAccess to model maker/gemma-3.1 is restricted.",
        "OSError: maker/gemma-3.1 is not a local folder and is not a valid model identifier listed on",
    ],
)
def test_a_gated_model_is_named_with_the_organizers_setting(error):
    hint = hint_for(error)
    assert (hint.refused_model, hint.may_be_of_packages) == ("maker/gemma-3.1", False)
    assert "maker/gemma-3.1 cannot be loaded" in hint.text
    assert "add it to the shared models" in hint.text


@pytest.mark.parametrize("error", ["ZeroDivisionError: division by zero", f"OSError: {RUNNER}/a is empty"])
def test_another_crash_gets_no_hint(error):
    assert hint_for(error).text == ""


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("error: command 'gcc' failed: No such file or directory", "install build-essential"),
        ("Git executable not found. Ensure that Git is installed", "The runner has no git"),
        ("OSError: CUDA_HOME environment variable is not set.", "Name a prebuilt wheel"),
    ],
)
def test_an_install_that_lacks_a_tool_names_it(log, words):
    assert words in hint_for_install(log)


def test_doctor_warns_of_missing_system_packages_and_still_passes(sandboxed, monkeypatch, capsys):
    libraries = {
        "libc.so.6": system_packages.Library("libc6"),
        "libabsent.so.1": system_packages.Library("absent1"),
    }
    monkeypatch.setattr(system_packages, "LIBRARIES", libraries)
    monkeypatch.setattr(system_packages, "_PROGRAMS", {"sh": "dash", "absent-cc": "compilers"})
    with pytest.raises(typer.Exit) as ended:
        doctor()
    assert ended.value.exit_code == 0
    (warning,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("warning")]
    assert "system packages: Some teams' packages need libabsent.so.1, absent-cc" in warning
    assert "apt-get install absent1 compilers" in warning


@pytest.mark.parametrize(
    ("loaded", "fault", "words"),
    [
        ("maker/open", None, ""),
        ("maker/listed", "platform", "token cannot read the shared model maker/listed"),
        ("maker/unlisted", "participant", "add it to the shared models"),
    ],
)
def test_a_shared_model_that_the_token_cannot_read_fails_only_scripts_that_load_it(
    run_repo, hub, tmp_path, loaded, fault, words
):
    hub.push("maker/open", {"config.json": "{}"})
    for name in ("maker/listed", "maker/unlisted"):
        hub.push(name, {"config.json": "{}"}, gated=True, granted=False)
    challenge = challenge_with_base(
        tmp_path / "own", "huggingface_hub", top='shared_models = ["maker/listed"]'
    )
    body = f"from huggingface_hub import hf_hub_download\nhf_hub_download({loaded!r}, 'config.json')"
    result, progress = run_repo(script(body), challenge=challenge)
    assert "token cannot read one of the shared models" in progress.log
    if fault is None:
        assert result.failure is None, progress.log
    else:
        assert result.failure.fault == fault
        assert words in result.failure.message
