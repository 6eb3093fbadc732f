import pytest

from evaluator.errors import Failed
from evaluator.kinds.medvqa015 import renumbered
from evaluator.running.environments.markdown import without_markdown
from tests.support.repos import script

ROWS = [
    {"index": index, "img_id": image, "question": question}
    for index, (image, question) in enumerate([("a", "Size?"), ("a", "Polyp size?"), ("b", "Size?")])
]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Install these:\n```bash\nnumpy\npeft>=0.1\n```\nThanks for reading it.", ["numpy", "peft>=0.1"]),
        ("You need the following packages\n- `numpy`\n* **peft**\n---\n", ["numpy", "peft"]),
        ("**requirements.txt**\n\nnumpy", ["numpy"]),
        (
            "Ours\n====\n**Dependencies**\ntxt\nCopy code\nnumpy\ntorch peft timm",
            ["numpy", "torch peft timm"],
        ),
        (
            "numpy\n```\npip install --no-cache-dir peft # for LoRA\n```",
            ["numpy", "pip install --no-cache-dir peft # for LoRA"],
        ),
    ],
)
def test_markdown_in_requirements_is_read_as_meant(text, wanted):
    assert without_markdown(text).splitlines() == wanted


@pytest.mark.parametrize(
    "text",
    [
        "# all of our packages\r\n\r\n-e ./ours\r\ntorch = 2.1\r\nx ; os_name == 'nt'\r\n",
        "a==1 \\\r\n  --hash=sha256:0\r\n",
        "numpy\r\npeft\r\n".encode("utf-16").decode(errors="replace"),
    ],
)
def test_other_requirements_go_to_the_installer_untouched(text):
    assert without_markdown(text) == text


@pytest.mark.parametrize("wording", ["{}", "<image> answer en {}"])
@pytest.mark.parametrize("order", [[2, 1, 0], [1, 0, 2], [0, 1, 2]])
def test_predictions_numbered_in_a_shuffled_order_find_their_rows(order, wording):
    entries = [
        ROWS[row] | {"index": index, "question": wording.format(ROWS[row]["question"])}
        for index, row in enumerate(order)
    ]
    assert [entry["index"] for entry in renumbered(entries, ROWS)] == order


def test_a_prompt_that_quotes_another_question_keeps_its_row():
    entries = [row | {"question": f"Q: Polyp size? A: 5. Q: {row['question']}"} for row in ROWS]
    assert renumbered(entries, ROWS) == entries


def test_shuffled_predictions_that_name_no_question_are_refused_and_not_misplaced():
    with pytest.raises(Failed, match="keep its order or its question"):
        renumbered([{"index": index, "img_id": image} for index, image in enumerate("baa")], ROWS)


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        ("open('/home/' + 'ada/model.pt')", "/home/ada/model.pt is a path of your own machine"),
        ("import no_such_package", "Add no-such-package to requirements.txt"),
        ("1 / 0", "see the log."),
    ],
)
def test_a_failed_rehearsal_names_the_fix(run_repo, body, hint):
    assert hint in run_repo(script(body))[0].failure.message
