import json
import re
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option

from portal.cli.options import AsJson, Competition


def eval_(
    model_dir: Annotated[str, Option("--model_dir", help="A model's folder or Hub ID.")],
    json_path: Annotated[Path, Option("--json_path", help="The benchmark's questions.")],
    data_root: Annotated[Path, Option("--data_root", help="The images' folder.")],
    out_dir: Annotated[Path, Option("--out_dir", help="Where predictions and summary go.")],
    competition: Competition = "mm-neuroonco",
    task: Annotated[int, Option(help="The task's number.")] = 1,
    dtype: Annotated[Literal["auto", "bfloat16", "float16", "float32"], Option()] = "auto",
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
    max_images: Annotated[int, Option("--max_images", help="Only the first so many; 0 for all.")] = 0,
    run_tag: Annotated[str, Option("--run_tag", help="Names the files; else the model does.")] = "",
    batch_size: Annotated[int, Option("--batch_size", min=1)] = 4,
    max_new_tokens: Annotated[int, Option("--max_new_tokens", min=1)] = 64,
    window: Annotated[tuple[float, float], Option(help="For CT: level and width, in HU.")] = (40, 400),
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
    if window[1] <= 0:
        raise BadParameter("--window needs a width above 0.")
    from evaluator.answering import Settings
    from evaluator.benchmarks import find_config
    from evaluator.importing.sources import Source
    from evaluator.inference.questions import read_questions
    from evaluator.inference.run import model_name, run_model
    from portal.cli.progress import counting
    from portal.cli.score_tables import print_scores

    chosen = find_config(competition).task(task)
    for metric in chosen.scorers:
        metric.prepare()
    notes: list[str] = []
    source = Source(str(json_path), data_root, questions=questions, skip_missing=skip_missing)
    asked = read_questions(chosen, source, notes, most_images=max(0, max_images))
    for note in notes:
        print(note, file=sys.stderr)
    settings = Settings(model_dir, dtype, batch_size, max_new_tokens, options, trust_remote_code, window)
    tag = re.sub(r"[^\w.-]", "_", run_tag or model_name(model_dir).rpartition("/")[2])
    with counting("questions", len(asked)) as advance:
        scores = run_model(chosen, asked, settings, out_dir, tag, resume=resume, advance=advance)
    print(f"Wrote preds_{tag}.jsonl and summary_{tag}.json in {out_dir}.", file=sys.stderr)
    if as_json:
        print(scores.model_dump_json())
    else:
        print_scores("all", scores, by_group=True)
