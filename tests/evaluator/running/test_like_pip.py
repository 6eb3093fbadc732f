"""Requirement files go through pip and through us. Both agree, or we do better and the log says how."""

import hashlib
import io
import json
import os
import socket
import subprocess
import sys
import tarfile
import threading
from dataclasses import dataclass
from pathlib import Path
from string import Template

import pytest
from packaging.utils import canonicalize_name

from evaluator.base_environment import BaseEnvironment
from evaluator.errors import Failed, Reason
from evaluator.limits import Limits
from evaluator.running.environments import fitting, indexes
from evaluator.running.environments.fitting import fit_to_gpu
from evaluator.running.environments.installer import Installer
from evaluator.running.environments.requirements import Requirements
from evaluator.running.environments.torch_builds import TorchBuild
from evaluator.running.job import Inputs, Job
from evaluator.running.log import Log
from evaluator.running.workspace import Workspace
from tests.support.indexes import Index, as_only_index
from tests.support.repos import wheel, write_folder

BASE = {"numpy": "2.0"}
# PyTorch's index is told from the others by its host, and those go by 127.0.0.1.
TORCH_HOST = "localhost"
BACKEND = """
import zipfile
{start}

def build_wheel(folder, config_settings=None, metadata_directory=None):
    name, info = "{name}-{version}-py3-none-any.whl", "{name}-{version}.dist-info"
    with zipfile.ZipFile(folder + "/" + name, "w") as archive:
        archive.writestr("{name}.py", CODE)
        archive.writestr(info + "/METADATA", {metadata!r})
        archive.writestr(info + "/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        archive.writestr(info + "/RECORD", "")
    return name

build_editable = build_wheel
"""
BUILD_SYSTEM = 'build-system = {requires = [], build-backend = "backend", backend-path = ["."]}\n'


def source_tree(name, version, *, start="CODE = ''", requires=(), folder=""):
    """A package that has to be built, and needs no other package for that."""
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {line}\n" for line in requires)
    return {
        f"{folder}pyproject.toml": BUILD_SYSTEM,
        f"{folder}backend.py": BACKEND.format(name=name, version=version, start=start, metadata=metadata),
    }


def release_source(index, name, version, **how):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in source_tree(name, version, folder=f"{name}-{version}/", **how).items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    index.add_file(name, f"{name}-{version}.tar.gz", buffer.getvalue())


def make_git_repo(folder):
    """The package `tool`: 1.0 at the tag v1, and 2.0 at the head."""
    git = ["git", "-c", "user.name=Team", "-c", "user.email=team@example.org"]
    env = {"PATH": os.environ["PATH"]}
    subprocess.run([*git, "init", "--quiet", "--initial-branch=main", folder], env=env, check=True)
    for major in (1, 2):
        write_folder(folder, source_tree("tool", f"{major}.0", requires=["einops<2"]))
        for arguments in (["add", "."], ["commit", "--quiet", "--message=Release"], ["tag", f"v{major}"]):
            subprocess.run([*git, *arguments], cwd=folder, env=env, check=True)
    return folder


def fill_usual_index(index):
    for version in ("1.0", "2.0"):
        index.release("numpy", version)
        index.release("einops", version)
    index.release("einops", "3.0rc1")
    index.release("timm", "1.0", requires=["einops<2"])
    index.release("early", "1.0", requires=["einops>=3.0rc1"])
    index.release("nvidia-cublas-cu12", "12.8")
    for version in ("2.5.0", "2.6.0"):
        index.release("torch", version, requires=["nvidia-cublas-cu12==12.8"])
    index.release("torchvision", "0.20.0", requires=["torch==2.5.0"])
    release_source(index, "flash_attn", "2.7", start="import torch\nCODE = torch.VERSION", requires=["torch"])
    release_source(index, "broken", "1.0", start="raise SystemExit('no compiler')")
    release_source(index, "unbuilt", "1.0")


@dataclass(frozen=True)
class Network:
    # What `$name` stands for in a case's files.
    values: dict
    allowed_hosts: list

    def fill_in(self, content):
        return Template(content).safe_substitute(self.values) if isinstance(content, str) else content


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with (
        Index() as usual,
        Index() as lab,
        Index() as unlisted,
        Index() as torch,
        socket.socket() as unserved,
        as_only_index(usual),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(fitting, "torch_hosts", lambda: [TORCH_HOST])
        patch.setattr(indexes, "usual_hosts", list)
        fill_usual_index(usual)
        lab.release("einops", "1.5")
        lab.release("labkit", "1.0")
        torch.release("torch", "2.5.0+cu124")
        unserved.bind(("127.0.0.1", 0))
        dead_host = f"127.0.0.1:{unserved.getsockname()[1]}"
        values = {
            "usual": usual.url,
            "lab": lab.url,
            "unlisted": unlisted.url,
            "torch": torch.url.replace("127.0.0.1", TORCH_HOST),
            "dead": f"http://{dead_host}/simple",
            "git": lab.add_git_repo(make_git_repo(tmp_path_factory.mktemp("git") / "tool")),
            "wheel": f"http://{lab.host}/files/labkit-1.0-py3-none-any.whl",
        }
        for name in ("einops", "timm"):
            _, content, _ = usual.files[f"{name}-1.0-py3-none-any.whl"]
            values[f"{name}_hash"] = f"sha256:{hashlib.sha256(content).hexdigest()}"
        yield Network(values, allowed_hosts=[lab.host, dead_host])


@dataclass(frozen=True)
class Outcome:
    # By package, with the base's. None if the install failed.
    versions: dict | None
    log: str
    reason: Reason | None = None
    layer: Path | None = None


@pytest.fixture
def write_repo(network, tmp_path):
    def write(files):
        if not isinstance(files, dict):
            files = {"requirements.txt": files}
        return write_folder(tmp_path / "repo", {name: network.fill_in(text) for name, text in files.items()})

    return write


@pytest.fixture
def install(sandboxed, network):
    def run(repo):
        rows = Inputs(checksum="", rows=1)
        job = Job(
            **dict.fromkeys(("team", "repo_id", "commit", "kind", "preparation"), ""),
            task=1,
            limits=Limits(),
            base=BaseEnvironment(requirements=tuple(f"{name}=={version}" for name, version in BASE.items())),
            allowed_hosts=network.allowed_hosts,
            sample=rows,
            hidden=rows,
            run_rows=1,
        )
        team = Workspace(sandboxed.folder / f"like-pip-{os.urandom(4).hex()}", sandboxed.sandbox_for(""))
        log = Log(1 << 16)
        installer = Installer(sandboxed.folder, team.sandbox, TorchBuild(), log, threading.Event())
        try:
            environment = installer.prepare(job, team, repo)
        except Failed as error:
            return Outcome(None, f"{log.text()}\n{error.failure.detail}", reason=error.failure.reason)
        versions = {canonicalize_name(name): version for name, version in environment.record.packages.items()}
        return Outcome(versions, log.text(), layer=environment.layer)

    return run


@pytest.fixture
def install_both_ways(write_repo, install, tmp_path):
    """Returns pip's outcome and ours. They run side by side, to save time."""

    def run(files):
        repo, report = write_repo(files), tmp_path / "report.json"
        command = [sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", "--retries=0"]
        command += ["--no-cache-dir", "--disable-pip-version-check", f"--src={tmp_path / 'src'}"]
        command += [f"--report={report}", "--requirement=requirements.txt"]
        with subprocess.Popen(
            command, cwd=repo, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as pip:
            ours = install(repo)
            pip_log, _ = pip.communicate()
        if pip.returncode:
            return Outcome(None, pip_log), ours
        packages = [item["metadata"] for item in json.loads(report.read_text())["install"]]
        versions = {canonicalize_name(package["name"]): package["version"] for package in packages}
        return Outcome(BASE | versions, pip_log), ours

    return run


def with_base(pins):
    return BASE | dict(pin.split("==") for pin in pins.split())


def table(columns, cases):
    return pytest.mark.parametrize(columns, cases.values(), ids=cases)


LOCAL_WHEEL = {f"wheels/{name}": content for name, content in wheel("local", "1.0", {"local.py": ""}).items()}
TORCH = "torch==2.5.0 nvidia-cublas-cu12==12.8"

ACCEPTED = {
    "comments, capitals and an unknown extra": ("# Ours\n\nTimm[all] >= 1  # why\n", "timm==1.0 einops==1.0"),
    "an older version of a base package": ("numpy<2", "numpy==1.0"),
    "--index-url": ("--index-url $lab\neinops", "einops==1.5"),
    "--index-url after an extra index": ("--extra-index-url $usual\n-i $lab\neinops", "einops==1.5"),
    "--extra-index-url": ("--extra-index-url $lab\neinops\nlabkit", "einops==2.0 labkit==1.0"),
    "an index on a package's line": ("einops --index-url $lab", "einops==2.0"),
    "--pre": ("--pre\neinops", "einops==3.0rc1"),
    "a dependency on a pre-release": ("early", "early==1.0 einops==3.0rc1"),
    "git": ("git+$git", "tool==2.0 einops==1.0"),
    "git with a name and a tag": ("tool @ git+$git@v1", "tool==1.0 einops==1.0"),
    "editable git": ("-e git+$git@v1#egg=tool", "tool==1.0 einops==1.0"),
    "a wheel by its URL": ("$wheel", "labkit==1.0"),
    "a wheel by its path": (
        {"requirements.txt": "wheels/local-1.0-py3-none-any.whl", **LOCAL_WHEEL},
        "local==1.0",
    ),
    "--find-links": ({"requirements.txt": "--no-index\n-f wheels\nlocal", **LOCAL_WHEEL}, "local==1.0"),
    "the repo itself": ({"requirements.txt": "-e .", **source_tree("model", "0.1")}, "model==0.1"),
    "-r and -c": (
        {
            "requirements.txt": "-r more/base.txt",
            "more/base.txt": "-c pins.txt\neinops",
            "more/pins.txt": "einops==1.0\ntimm==1.0",
        },
        "einops==1.0",
    ),
    "one file for -c and -r": (
        {"requirements.txt": "-c pins.txt\n-r pins.txt", "pins.txt": "einops==1.0"},
        "einops==1.0",
    ),
    "hashes": (
        "einops==1.0 \\\n    --hash=$einops_hash\n    # via timm\ntimm==1.0 \\\n    --hash=$timm_hash\n",
        "timm==1.0 einops==1.0",
    ),
    "markers": (
        'einops==1.0; python_version >= "3.8"\neinops==2.0; python_version < "3.8"\npywin32; os_name == "nt"',
        "einops==1.0",
    ),
    "UTF-16": ("einops==1.0\r\nnumpy\r\n".encode("utf-16"), "einops==1.0"),
    "a BOM and CRLF": ("einops\\\r\n==1.0\r\nnumpy\r\n".encode("utf-8-sig"), "einops==1.0"),
    "a source release": ("--prefer-binary\n--no-binary unbuilt,broken\nunbuilt", "unbuilt==1.0"),
}

REFUSED = {
    "an unknown package": ("einops\nnonesuch", "nonesuch"),
    "pins that conflict": ("timm\neinops==2.0", "einops"),
    "a pin as conda writes it": ("einops=1.0", "einops=1.0"),
    "an unknown option": ("--fast\neinops", "--fast"),
    "a missing file": ("-r missing.txt", "missing.txt, which is not in the repo"),
    "a wrong hash": ("einops==1.0 --hash=$timm_hash", "Hash mismatch"),
    "a package that --index-url lacks": ("--index-url $lab\ntimm", "timm"),
    "an index that is not allowed": ("--index-url $unlisted\neinops", "not on the challenge's list of hosts"),
    "a missing tag": ("git+$git@v9", "v9"),
    "a build that fails": ("broken", "no compiler"),
    "--only-binary": ("--only-binary :all:\nunbuilt", "unbuilt"),
}

RESCUED = {
    "PyTorch's index as the only one": (
        "--index-url $torch\ntorch==2.5.0\neinops",
        f"{TORCH} einops==2.0",
        "$torch chooses a build of torch, and is left out.",
    ),
    "pip freeze with a build of torch": (
        "nvidia-cublas-cu12==12.4\ntorch==2.5.0+cu124",
        TORCH,
        "torch brings its own nvidia-cublas-cu12, so those lines are left out.",
    ),
    "pip freeze under conda": (
        "einops @ file:///croot/einops_1700000000/work",
        "einops==2.0",
        "einops points to a folder of conda's, so it is installed by its name.",
    ),
    "a command with flags": (
        '!pip install -q -U --no-cache-dir "einops<2" timm',
        "timm==1.0 einops==1.0",
        'The command `!pip install -q -U --no-cache-dir "einops<2" timm` is read as its packages',
    ),
    "a command with PyTorch's index": (
        "pip3 install torch==2.5.0 --index-url $torch\neinops",
        f"{TORCH} einops==2.0",
        "$torch chooses a build of torch, and is left out.",
    ),
    "a command with its own index": (
        "python -m pip install labkit -i $lab\n-i $usual\ntimm<2",
        "labkit==1.0 timm==1.0 einops==1.5",
        "is read as its packages and options.",
    ),
    "a command with --no-deps": (
        "einops==2.0\npip install --no-deps timm",
        "timm==1.0 einops==2.0",
        "The command `pip install --no-deps timm` is read as its packages and options.",
    ),
    "--no-deps after a package": (
        "timm --no-deps",
        "timm==1.0",
        "The dependencies of timm are not installed.",
    ),
    "--no-deps alone": (
        "--no-deps\ntimm",
        "timm==1.0 einops==1.0",
        "`--no-deps` names no package, so --no-deps is ignored.",
    ),
    "a flag of the command line": (
        "einops --no-cache-dir",
        "einops==2.0",
        "`einops --no-cache-dir` has an option that is not needed here, and is ignored.",
    ),
    "hashes for some packages": (
        "timm==1.0 --hash=$timm_hash\neinops",
        "timm==1.0 einops==1.0",
        "Hashes are checked where they are given, and a package without one is installed too.",
    ),
    "a file that names itself": (
        "einops\n-r requirements.txt",
        "einops==2.0",
        "requirements.txt is named again, and is read only once.",
    ),
    "Markdown": (
        "Install these packages:\n```\neinops==1.0\n```\n- `timm`",
        "timm==1.0 einops==1.0",
        "requirements.txt holds Markdown. It is read as: einops==1.0, timm",
    ),
    "flash-attn without isolation": (
        "torch==2.5.0\npip install flash-attn --no-build-isolation",
        f"{TORCH} flash-attn==2.7",
        "A package needs torch to be built, so it is built against the environment's own.",
    ),
}


@table(("files", "pins"), ACCEPTED)
def test_file_that_pip_accepts_gives_the_same_versions(install_both_ways, files, pins):
    pip, ours = install_both_ways(files)
    assert pip.versions == with_base(pins), pip.log
    assert ours.versions == pip.versions, ours.log


@table(("files", "cause"), REFUSED)
def test_file_that_pip_refuses_fails_and_names_the_cause(install_both_ways, files, cause):
    pip, ours = install_both_ways(files)
    assert pip.versions is None
    assert ours.reason == Reason.INSTALL_FAILED, ours.log
    assert cause in ours.log


@table(("files", "pins", "message"), RESCUED)
def test_file_that_fails_only_with_pip_installs_and_the_log_says_how(
    install_both_ways, network, files, pins, message
):
    pip, ours = install_both_ways(files)
    assert pip.versions is None
    assert ours.versions == with_base(pins), ours.log
    assert network.fill_in(message) in ours.log


@pytest.mark.parametrize(
    ("index", "why"), [("$dead", "does not answer"), ("$unlisted", "is not on the challenge's list of hosts")]
)
def test_install_goes_on_without_an_extra_index_that_is_out_of_reach(install_both_ways, index, why):
    pip, ours = install_both_ways(f"--extra-index-url {index}\neinops")
    assert pip.versions == with_base("einops==2.0"), pip.log
    assert ours.versions == pip.versions, ours.log
    assert f"127.0.0.1 {why}, so the install goes on without it." in ours.log


def test_pinned_build_of_torch_gives_the_same_release_in_this_machines_build(install_both_ways):
    pip, ours = install_both_ways("--extra-index-url $torch\ntorch==2.5.0+cu124")
    assert pip.versions == with_base("torch==2.5.0+cu124"), pip.log
    assert ours.versions == with_base(TORCH), ours.log
    assert "torch==2.5.0+cu124 is read as torch==2.5.0." in ours.log
    assert "The build of torch follows this machine" in ours.log


def test_package_that_imports_torch_to_build_is_built_against_the_teams_torch(install_both_ways):
    pip, ours = install_both_ways("flash-attn\ntorchvision==0.20.0")
    assert "No module named 'torch'" in pip.log
    assert ours.versions == with_base(f"{TORCH} torchvision==0.20.0 flash-attn==2.7"), ours.log
    assert "A package needs torch to be built" in ours.log
    [module] = ours.layer.glob("lib/*/site-packages/flash_attn.py")
    assert module.read_text() == "2.5.0"


PROJECT = '[project]\nname = "model"\nversion = "0.1"\n'
PROJECTS = {
    "dependencies": ({"pyproject.toml": PROJECT + 'dependencies = ["timm"]'}, "timm==1.0 einops==1.0"),
    "a build of torch": ({"pyproject.toml": PROJECT + 'dependencies = ["torch==2.5.0+cu124"]'}, TORCH),
    "a source in git": (
        {
            "pyproject.toml": PROJECT
            + 'dependencies = ["tool"]\n[tool.uv.sources]\ntool = {git = "$git", tag = "v1"}'
        },
        "tool==1.0 einops==1.0",
    ),
    "dependencies that the backend tells": (
        source_tree("model", "0.1", requires=["einops<2"])
        | {"pyproject.toml": BUILD_SYSTEM + PROJECT + 'dynamic = ["dependencies"]'},
        "einops==1.0",
    ),
    "only a tool's settings": ({"pyproject.toml": "[tool.ruff]\nline-length = 100"}, ""),
    "requirements.txt comes first": (
        {"pyproject.toml": PROJECT + 'dependencies = ["timm"]', "requirements.txt": "einops"},
        "einops==2.0",
    ),
}


@table(("files", "pins"), PROJECTS)
def test_pyproject_is_read_where_there_is_no_requirements_file(write_repo, install, files, pins):
    ours = install(write_repo(files))
    assert ours.versions == with_base(pins), ours.log
    assert ("the dependencies in pyproject.toml" in ours.log) == ("requirements.txt" not in files)


def test_pyproject_that_is_not_toml_fails_and_says_so(write_repo, install):
    ours = install(write_repo({"pyproject.toml": "[project"}))
    assert ours.reason == Reason.INSTALL_FAILED
    assert "pyproject.toml is not valid TOML" in ours.log


BLACKWELL = TorchBuild("cu128", is_blackwell=True)
ON_MAC = 'torch==2.2.0; sys_platform == "darwin"'


@pytest.fixture
def fit(monkeypatch):
    monkeypatch.setattr(fitting, "torch_hosts", lambda: [TORCH_HOST])

    def run(build, **wanted):
        log = Log(1 << 16)
        fitted, backend = fit_to_gpu(Requirements(**wanted), build, log)
        return fitted, backend, log.text()

    return run


def test_blackwell_gets_a_newer_torch_in_place_of_an_old_pin(fit):
    fitted, backend, log = fit(BLACKWELL, lines=["torch==2.4.0+cu121", "torchvision==0.19.0", "timm==1.0"])
    assert fitted == Requirements(lines=["torch", "torchvision", "timm==1.0"], constraints=["torch>=2.7"])
    assert backend == "cu128"
    assert "This GPU runs no build of torch==2.4.0, so torch>=2.7 is installed in its place." in log


@pytest.mark.parametrize("field", ["constraints", "without_dependencies"])
def test_blackwell_lifts_an_old_pin_wherever_it_stands(fit, field):
    fitted, _, _ = fit(BLACKWELL, **{field: ["torch==2.4.0"]})
    assert "torch==2.4.0" not in getattr(fitted, field)
    assert "torch>=2.7" in fitted.constraints


def test_pin_for_another_system_does_not_hide_the_one_for_this(fit):
    fitted, _, _ = fit(BLACKWELL, lines=[ON_MAC, 'torch==2.4.0; sys_platform != "darwin"'])
    assert fitted.constraints == ["torch>=2.7"]


def test_old_gpu_gets_the_last_torch_that_it_runs(fit):
    fitted, backend, _ = fit(TorchBuild("cu118"), lines=["torch==2.9.0"])
    assert (fitted, backend) == (Requirements(lines=["torch"], constraints=["torch<2.8"]), "cu118")


@pytest.mark.parametrize(
    ("build", "line", "backend"),
    [
        (BLACKWELL, "torch==2.8.0", "cu128"),
        (BLACKWELL, "torch>=2.0", "cu128"),
        (BLACKWELL, ON_MAC, "cu128"),
        (BLACKWELL, "torch==99", "cu128"),
        (BLACKWELL, "nvidia-cublas-cu12==12.4", "cu128"),
        (TorchBuild("cu126"), "torch==2.6.0", "cu126"),
        (TorchBuild("cu126"), "torch==2.4.0", ""),
        (TorchBuild(), "torch==1.13.1", ""),
    ],
)
def test_line_that_the_gpu_allows_is_kept_with_a_build_that_has_it(fit, build, line, backend):
    fitted, chosen, _ = fit(build, lines=[line])
    assert (fitted, chosen) == (Requirements(lines=[line]), backend)


@pytest.mark.parametrize(("backend", "kept"), [("cu126", ""), ("", " --hash=sha256:00")])
def test_hashes_of_torch_hold_only_for_the_package_indexs_build(fit, backend, kept):
    other = "timm==1.0 --hash=sha256:11"
    fitted, _, _ = fit(TorchBuild(backend), lines=["torch==2.6.0 --hash=sha256:00", other])
    assert fitted.lines == [f"torch==2.6.0{kept}", other]


def test_nightly_index_is_kept_beside_the_usual_one(fit):
    nightly = f"https://{TORCH_HOST}/whl/nightly/cu128"
    fitted, _, _ = fit(BLACKWELL, lines=["torch"], index=nightly)
    assert (fitted.index, fitted.extra_indexes) == ("", [nightly])
