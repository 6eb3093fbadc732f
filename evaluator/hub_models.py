"""A Hub model with no script: whether it can run, and the job that runs it."""

import json
import re
import threading
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from evaluator.answering.settings import Settings
from evaluator.challenge.config import Config, Task
from evaluator.challenge.tracks import NOTHING
from evaluator.errors import Failed, Reason
from evaluator.hub import Hub
from evaluator.limits import MB
from evaluator.model_files import ADAPTER_CONFIG, CONFIG, only_model, weights_of
from evaluator.repos import REPO_ID, Repo, check_size
from evaluator.running.job import Job
from evaluator.starters import model_files

_MOST_CONFIG_BYTES = 4 * MB
_SEES = re.compile(r"vision|visual|image|img_")
_ANSWERS = re.compile(r"For(ConditionalGeneration|CausalLM|QuestionAnswering|ImageTextToText)")
# The rest of a GPU's memory goes to one image and its cache.
_SHARE_FOR_WEIGHTS = 0.92


@dataclass(frozen=True)
class ModelRun:
    """Beside the commit, all that a model's runs have in common. It is JSON."""

    asking: dict[str, Any]
    base_commits: dict[str, str]
    has_code: bool


@dataclass(frozen=True)
class HubModel:
    repo: Repo
    # Of an adapter: its base, and the ID by which the adapter names that.
    base: Repo | None = None
    base_name: str = ""

    @property
    def parameters(self) -> int | None:
        return (self.base or self.repo).card.parameters

    def run_on(self, task: Task) -> ModelRun:
        files = (*self.repo.files, *(self.base.files if self.base else ()))
        return ModelRun(
            asking=task.asking.model_dump(mode="json"),
            base_commits={self.base_name: self.base.commit} if self.base else {},
            has_code=any(file.path.endswith(".py") for file in files),
        )


def require_model_files(repo: Repo) -> None:
    paths = {file.path for file in repo.files}
    if not paths & {CONFIG, ADAPTER_CONFIG}:
        raise _unfit(f"{repo.repo_id} has no {CONFIG} or {ADAPTER_CONFIG} at its top, as a model has.")


def examine_model(hub: Hub, repo: Repo, config: Config, task: Task) -> HubModel:
    """Raises for what could not run. Of the repo, it downloads only the configuration."""
    require_model_files(repo)
    model = HubModel(repo)
    if any(file.path == ADAPTER_CONFIG for file in repo.files):
        name = str(_read_json(hub, repo, ADAPTER_CONFIG).get("base_model_name_or_path") or "")
        model = HubModel(repo, _base_of(hub, name, config), name)
    for part in filter(None, (repo, model.base)):
        if not weights_of(part).files:
            raise _unfit(f"{part.repo_id} has no weights for transformers, such as model.safetensors.")
        check_size(only_model(part, with_code=config.models.own_code).size, task.limits.repo_mb * MB)
    whole = model.base or repo
    architecture = _read_json(hub, whole, CONFIG)
    if task.gives != NOTHING:
        _require_vision(whole.repo_id, architecture)
    _check_architecture(whole.repo_id, architecture, may_bring_code=config.models.own_code)
    if task.tools and not any(_offers_tools(hub, part) for part in (repo, model.base) if part):
        raise _unfit(f"{repo.repo_id} cannot call this task's tools: its chat template takes none.")
    return model


def check_memory(model: HubModel, task: Task, gpu_mb: int) -> None:
    """`gpu_mb` is the memory of the largest GPU, or 0 where there are only processors."""
    stored = weights_of(model.base or model.repo).size or 2 * (model.parameters or 0)
    if gpu_mb:
        needed, most = stored, _SHARE_FOR_WEIGHTS * task.limits.gpus * gpu_mb * MB
    else:
        # A processor computes in float32.
        needed, most = max(stored, 4 * (model.parameters or 0)), task.limits.memory_mb * MB
    if needed > most:
        raise _unfit(
            f"Its weights take {needed / 1e9:,.1f} GB, and the runners have room for {most / 1e9:,.1f} GB "
            f"{'on their GPUs' if gpu_mb else 'with no GPU'}."
        )


def model_job(job: Job, config: Config, run: ModelRun) -> Job:
    """Our script is laid over the model's files, and runs in the environment that all models share."""
    runs_code = run.has_code and config.models.own_code
    files = model_files(job.task, asdict(Settings(model=".", trust_remote_code=runs_code, **run.asking)))
    del files["requirements.txt"]
    bases = {name.lower() for name in run.base_commits}
    changes = {
        # A team's script could change the base weights in its cache, and so another's score.
        "team": job.team if runs_code else f"{job.team} models",
        "own_files": files,
        "takes": "model and code" if runs_code else "model",
        "base": config.models.base,
        "answers_file": "",
        "redirected_datasets": (),
        "shared_models": tuple(name for name in job.shared_models if name.lower() in bases),
        "earlier": job.earlier.model_copy(update={"models": run.base_commits | job.earlier.models}),
    }
    return job.model_copy(update=changes)


def _base_of(hub: Hub, name: str, config: Config) -> Repo:
    """The organizers' token may read more than a run is given, so all that is not open is refused alike."""
    if not re.fullmatch(REPO_ID, name):
        raise _unfit(f"{ADAPTER_CONFIG} names {name[:100]!r} as its base. Name a model on the Hub there.")
    base = describe_if_open(hub, name, None, config)
    if base is None:
        raise _unfit(
            f"Its base {name} does not exist, or is private or gated. The organizers can allow a gated one: "
            "they accept its terms, and list it among the shared models."
        )
    return base


def describe_if_open(hub: Hub, repo_id: str, revision: str | None, config: Config) -> Repo | None:
    """None unless anyone can download it, or the organizers share it."""
    try:
        repo = hub.describe(repo_id, revision)
    except Failed as error:
        if error.failure.fault == "platform":
            raise
        return None
    is_shared = repo_id.lower() in {name.lower() for name in config.shared_models}
    return repo if repo.card.is_open or is_shared else None


def _offers_tools(hub: Hub, repo: Repo) -> bool:
    """transformers takes the first of these files that holds a template."""
    paths = {file.path for file in repo.files}
    if "chat_template.jinja" in paths:
        return b"tools" in _read(hub, repo, "chat_template.jinja")
    holders = (name for name in ("chat_template.json", "tokenizer_config.json") if name in paths)
    return any("tools" in str(_read_json(hub, repo, name).get("chat_template")) for name in holders)


def _require_vision(name: str, config: Mapping[str, Any]) -> None:
    # A model of several senses keeps the rest one level down.
    inner = [key for part in config.values() if isinstance(part, dict) for key in part]
    if not any(_SEES.search(key) for key in (*config, *inner)):
        raise _unfit(f"{name} takes no image: its {CONFIG} describes no vision tower.")


def _check_architecture(name: str, config: Mapping[str, Any], *, may_bring_code: bool) -> None:
    has_own_code = bool(config.get("auto_map"))
    if has_own_code and not may_bring_code:
        raise _unfit(
            f"{name} brings its own code, which the organizers have not allowed. Many such "
            "models have a copy for transformers, whose name ends in -hf."
        )
    if not has_own_code and not _ANSWERS.search(str(config.get("architectures"))):
        raise _unfit(f"{name} writes no answers: it is a {str(config.get('architectures'))[:100]}.")


def _read(hub: Hub, repo: Repo, name: str) -> bytes:
    file = next((file for file in repo.files if file.path == name), None)
    if file is None:
        raise _unfit(f"{repo.repo_id} has no {name}.")
    content = b""
    for chunk in hub.read(repo, file, threading.Event()):
        content += chunk
        if len(content) > _MOST_CONFIG_BYTES:
            raise _unfit(f"The {name} of {repo.repo_id} has more than {_MOST_CONFIG_BYTES // MB} MB.")
    return content


def _read_json(hub: Hub, repo: Repo, name: str) -> dict[str, Any]:
    try:
        document = json.loads(_read(hub, repo, name))
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise _unfit(f"The {name} of {repo.repo_id} is not a JSON object.")
    return document


def _unfit(detail: str) -> Failed:
    return Failed(Reason.MODEL_UNFIT, detail)
