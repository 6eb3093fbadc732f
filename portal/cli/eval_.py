import json
import re
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import BadParameter, Option

from portal.cli.options import AsJson, Competition


def eval_(
    json_path: Annotated[Path, Option("--json_path", help="The benchmark's questions.")],
    data_root: Annotated[Path, Option("--data_root", help="The images' folder.")],
    out_dir: Annotated[Path, Option("--out_dir", help="Where predictions and summary go.")],
    model: Annotated[
        str, Option("--model", "--model_dir", help="A model's folder or Hub ID, or its name at the endpoint.")
    ],
    endpoint: Annotated[
        str, Option(metavar="URL", help="An OpenAI-compatible API. Its key is in MEDVQA_ENDPOINT_KEY.")
    ] = "",
    price: Annotated[
        tuple[float, float], Option(min=0, help="The endpoint's dollars for a million tokens in, and out.")
    ] = (0, 0),
    budget_usd: Annotated[
        float, Option("--budget_usd", min=0, help="With --price, the most that is spent in all.")
    ] = 0,
    yes: Annotated[
        bool, Option("--yes", "-y", help="Accept the estimated cost without being asked.")
    ] = False,
    competition: Competition = "mm-neuroonco",
    task: Annotated[int, Option(help="The task's number.")] = 1,
    dtype: Annotated[Literal["auto", "bfloat16", "float16", "float32"], Option()] = "auto",
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
    max_images: Annotated[int, Option("--max_images", help="Only the first so many; 0 for all.")] = 0,
    run_tag: Annotated[str, Option("--run_tag", help="Names the files; else the model does.")] = "",
    batch_size: Annotated[
        int, Option("--batch_size", min=0, help="The most images in a batch; 0 for as many as fit.")
    ] = 0,
    max_new_tokens: Annotated[
        int | None, Option("--max_new_tokens", min=1, help="In place of the task's.")
    ] = None,
    window: Annotated[tuple[float, float] | None, Option(help="For CT: level and width, in HU.")] = None,
    processor: Annotated[str, Option(help="Options for the model's processor, as a JSON object.")] = "{}",
    questions: Annotated[
        Path | None, Option(help="The questions, where they have a file of their own.")
    ] = None,
    skip_missing: Annotated[bool, Option("--skip_missing", help="Leave out rows without an image.")] = False,
    trust_remote_code: Annotated[
        bool, Option("--trust_remote_code", help="Run the model's own code.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run an image-text model on a benchmark, and score it."""
    try:
        options = dict(json.loads(processor))
    except (ValueError, TypeError):
        raise BadParameter('--processor takes JSON such as {"do_image_splitting": false}.') from None
    if window and window[1] <= 0:
        raise BadParameter("--window needs a width above 0.")
    if endpoint and not re.match(r"https?://[^/\s]", endpoint):
        raise BadParameter("--endpoint takes an address such as http://127.0.0.1:8000/v1.")
    if any(price) != bool(budget_usd) or (budget_usd and not endpoint):
        raise BadParameter("--price and --budget_usd go together, and with --endpoint.")
    from evaluator.answering.settings import Asking, Settings
    from evaluator.benchmarks import find_config
    from evaluator.chat import ENDPOINT_KEY, Endpoint
    from evaluator.importing.sources import Source
    from evaluator.inference.models import ApiModel, LocalModel, Model
    from evaluator.inference.questions import read_questions
    from evaluator.inference.run import run_model
    from evaluator.inference.spending import Price
    from portal.cli.progress import counting
    from portal.cli.score_tables import print_scores

    chosen = find_config(competition).task(task)
    for metric in chosen.scorers:
        metric.prepare()
    notes: list[str] = []
    source = Source(str(json_path), data_root, questions=questions, skip_missing=skip_missing)
    rows = read_questions(chosen, source, notes, most_images=max(0, max_images))
    for note in notes:
        print(note, file=sys.stderr)
    asking: dict[str, Any] = chosen.asking.model_dump()
    asking["max_new_tokens"] = max_new_tokens or asking["max_new_tokens"]
    asking["window"] = list(window or asking["window"])
    asking["processor_options"] |= options
    asked: Model
    if endpoint:
        confirm = partial(_confirm_cost, budget_usd=budget_usd, is_accepted=yes)
        address = Endpoint(endpoint, model, ENDPOINT_KEY)
        asked = ApiModel(address, Asking(**asking), Price(*price), budget_usd, out_dir, confirm)
    else:
        asked = LocalModel(
            Settings(
                model=model, dtype=dtype, batch_size=batch_size, trust_remote_code=trust_remote_code, **asking
            )
        )
    tag = re.sub(r"[^\w.-]", "_", run_tag or asked.name.rpartition("/")[2])
    with counting("questions", len(rows)) as advance:
        scores = run_model(chosen, rows, asked, out_dir, tag, resume=resume, advance=advance)
    print(f"Wrote preds_{tag}.jsonl, summary_{tag}.json and report_{tag}.html in {out_dir}.", file=sys.stderr)
    if as_json:
        print(scores.model_dump_json())
    else:
        print_scores("all", scores, by_group=True)


def _confirm_cost(rows: int, usd: float, *, budget_usd: float, is_accepted: bool) -> None:
    from evaluator.errors import InputError
    from portal.cli.asking import is_agreed

    print(
        f"{rows:,} questions will cost about ${usd:,.2f}. The budget is ${budget_usd:,.2f}.", file=sys.stderr
    )
    if not is_accepted and not is_agreed("Go on?", sys.stderr):
        raise InputError("Only the estimate's few questions were asked. Pass --yes to go on.")
