import json

import pytest

from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import SplitId, TestSet
from evaluator.items import Answer, Split
from evaluator.scoring.scores import score
from tests.support.challenges import hidden_inputs, item
from tests.support.sources import load, stand_in


@pytest.fixture
def of(challenge):
    def of(items, encoder="", **changes):
        return TestSet(
            SplitId(1, Split.PUBLIC),
            challenge.config.task(1).model_copy(update=changes),
            tuple(items),
            encoder,
        )

    return of


def rows(*named):
    """Each is "key image question", and may lack the last parts."""
    parts = ((*one.split(), "", "")[:3] for one in named)
    return [
        item("yes", key=key, image_key=image or key, inputs={"question": asked or None})
        for key, image, asked in parts
    ]


@pytest.mark.parametrize(
    ("then", "now", "positions"),
    [
        (["0 a Q", "1 b Q", "2 c Q"], ["0 c Q", "1 b Q"], [2, 1]),
        (["0 a Q", "1 a Q", "2 b Q"], ["0 a Q", "1 b Q"], [0, 2]),
        (["x a", "y a", "z a"], ["z a", "x a"], [2, 0]),
        (["0 a Q"], ["0 a Q", "1 b Q"], None),
        (["0 a Q"], ["0 a Other"], None),
        # Nothing tells which of these rows was deleted.
        (["0 a", "1 a", "2 a"], ["0 a", "1 a"], None),
        (["0", "1", "2"], ["0", "1"], None),
        (["0", "1"], ["0", "1"], [0, 1]),
    ],
)
def test_answers_are_found_by_what_was_asked(of, then, now, positions):
    assert of(rows(*now)).positions(of(rows(*then)).asked) == positions


def test_the_fingerprint_changes_with_all_that_shapes_a_score_and_with_nothing_else(of):
    first, second = items = rows("0 a Q", "1 b Q")
    changes = {
        "references": ("no",),
        "weights": (2,),
        "keywords": ("k",),
        "named_case": "p",
        "groups": {"g": ("x",)},
    }
    others = [of([first._replace(**{name: value}), second]) for name, value in changes.items()]
    others += [
        of(items, "model@1"),
        of(items, metrics=["vqa-med/accuracy", "f1"]),
        of(items, rank_by="f1"),
        of([first]),
    ]
    assert len({one.fingerprint for one in (of(items), *others)}) == len(others) + 1
    assert of(items[::-1], metrics=["f1", "accuracy"], title="New").fingerprint == of(items).fingerprint


def test_a_row_may_have_several_images_and_be_in_several_groups(challenge, tmp_path):
    first, second, *_ = challenge.items(1, Split.PUBLIC)
    both = first._replace(media=(*first.media, *second.media), groups={"question_type": ("odd", "even")})
    challenge.write_split(1, Split.PUBLIC, items := (both, second))
    assert Challenge(challenge.folder).items(1, Split.PUBLIC) == items
    lines = hidden_inputs(challenge, tmp_path / "inputs").manifest.metadata.splitlines()
    assert sorted(len(row["file_names"]) for row in map(json.loads, lines)) == [1] * 8 + [2]
    groups = score(
        challenge.config.task(1), items, {both.key: Answer("yes"), second.key: Answer("no")}
    ).by_group
    assert {name: one["accuracy"] for name, one in groups["question_type"].items()} == {"even": 1, "odd": 0.5}


def test_references_keep_their_weights(challenge, tmp_path):
    stand_in(tmp_path / "a.png")
    row = {"image": "a.png", "question": "What?", "answer": [{"answer": "cyst", "weight": 0.5}, "mass"]}
    (tmp_path / "rows.json").write_text(json.dumps([row]))
    load(challenge, tmp_path / "rows.json", overwrite=True)
    (stored,) = Challenge(challenge.folder).items(1, Split.PUBLIC)
    assert (stored.references, stored.weights) == (("cyst", "mass"), (0.5, 1))
