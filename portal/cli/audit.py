from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from portal.cli.options import AsJson, Folder, TaskNumber


def audit(
    folder: Folder,
    task: TaskNumber,
    phase: Annotated[str, Option(help="Whose hidden splits; else the last that counts.")] = "",
    gap: Annotated[float | None, Option(help="A gap that you want to detect, such as 0.03.")] = None,
    examples: Annotated[
        Path | None, Option(help="Write the sample's images with each perturbation to this PNG file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say what can be answered without the image, and what gap the splits can detect."""
    if gap is not None and not 0.0001 <= gap < 1:
        raise BadParameter("--gap is a share of the rows, such as 0.03 for three points.")

    from evaluator.audit import findings
    from evaluator.challenge.folder import Challenge
    from evaluator.errors import InputError
    from evaluator.perturbing.examples import examples_sheet
    from portal.cli.score_tables import print_columns, printable

    challenge = Challenge(folder)
    number, phase = (
        challenge.config.task(task).number,
        challenge.config.require_phase(phase or challenge.config.final_phase),
    )
    places = [test_set.id for test_set in challenge.test_sets(number, phase)]
    if not places:
        raise InputError(str(challenge.lacks(number, phase)))
    if examples:
        examples.write_bytes(examples_sheet(challenge, challenge.config.task(number)))
    found = findings.audit(challenge, places, gaps=[gap] if gap else findings.USUAL_GAPS)
    if as_json:
        print(found.model_dump_json())
        return
    rows = [
        [probe.name, f"{probe.score:.1%}", "shortcut" if probe.is_shortcut else ""] for probe in found.probes
    ]
    print_columns([["Right without the image", "", ""], ["chance", f"{found.chance:.1%}", ""], *rows])
    if found.blind_score is not None:
        print(f"The best of these scores {found.blind_score:.4f} in {printable(found.metric)}.")
    for sentence in (
        *(found.warnings() or ["No shortcut and no near copy was found."]),
        *found.gaps(),
        *found.cards(),
    ):
        print(f"\n{printable(sentence)}")
    if found.near_copies:
        print()
        print_columns(
            [[pair.image, pair.split, pair.other_image, pair.other_split] for pair in found.near_copies]
        )
    if found.unchecked_images:
        print(
            f"\nImages that are not in {challenge.media}, and were not compared: {found.unchecked_images:,}."
        )
