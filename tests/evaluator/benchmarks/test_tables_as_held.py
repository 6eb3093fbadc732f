"""References and runs as people hold them, scored as `medvqa score` does."""

import json

import pandas as pd
import pytest

from evaluator.benchmarks import find_config
from evaluator.benchmarks.runs import read_both
from evaluator.challenge.config import Task
from evaluator.errors import InputError

ANSWERS = find_config("custom").task(1)
CHOICES = Task(
    number=1,
    title="t",
    kind="choices",
    metrics=["choice_accuracy"],
    rank_by="choice_accuracy",
    direction="higher",
)
TWO = "id,question,answer\n1,Is it?,yes\n2,Which?,liver\n"


@pytest.fixture
def read(tmp_path):
    def read(references, run="id,answer\n1,x\n", *columns, task=ANSWERS):
        paths = []
        for name, content in (("references", references), ("run", run)):
            paths.append(path := tmp_path / f"{name}.{'json' if isinstance(content, list) else 'csv'}")
            if isinstance(content, dict):
                pd.DataFrame([{"id": 1} | content]).to_csv(path, index=False)
            else:
                path.write_text(json.dumps(content) if isinstance(content, list) else content)
        items, answers = read_both(task, *paths, [column.split("=") for column in columns])
        return items, {key: answer.text for key, answer in answers.items()}

    return read


@pytest.mark.parametrize(
    ("cell", "references"),
    [
        ('["ct", "it\'s"]', ("ct", "it's")),
        ("['ct', \"it's\"]", ("ct", "it's")),
        ("['ct' 'a b'\n 'x']", ("ct", "a b", "x")),
        ("('ct', 'mr')", ("ct", "mr")),
        ("array(['ct', 'mr'], dtype=object)", ("ct", "mr")),
        ("[np.str_('ct'), np.str_('mr')]", ("ct", "mr")),
        ("[{'answer': 'ct'}\n {'answer': 'mr'}]", ("ct", "mr")),
        ("[2.50]", ("2.50",)),
        ("[10, 20, 30, 40]", ("[10, 20, 30, 40]",)),
        ("[18F]FDG", ("[18F]FDG",)),
    ],
)
def test_a_list_in_a_cell_gives_several_references(read, cell, references):
    assert read({"answer": cell})[0][0].references == references


@pytest.mark.parametrize("cell", ["['size', 'shape']", "size; shape", '["size","shape","size"]'])
def test_a_row_may_be_in_several_groups(read, cell):
    assert read({"answer": "x", "question_class": cell})[0][0].groups == {"question_type": ("size", "shape")}


@pytest.mark.parametrize(
    "options",
    [
        {"options": "['cyst', 'glioma']"},
        {"options": "{'A': 'cyst', 'B': 'glioma'}"},
        {"choices": '["A. cyst", "B. glioma"]'},
        {"options": "[{'letter': 'A', 'content': 'cyst'}, {'letter': 'B', 'content': 'glioma'}]"},
        {"options": "(A) cyst (B) glioma"},
        {"options": "cyst | glioma"},
        {"Choice A": " A:cyst ", "Choice B": " B:glioma ", "Choice C": ""},
        {"opa": "cyst", "opb": "glioma"},
        {"option_1": "cyst", "option_2": "glioma"},
        {"question": "Which?\nA. cyst\nB. glioma"},
    ],
)
@pytest.mark.parametrize("answer", ["B", "Glioma", "B. glioma", "(b)", "['B']"])
def test_options_are_read_however_they_are_held(read, options, answer):
    ((one,), _) = read(options | {"answer": answer}, task=CHOICES)
    assert (one.inputs["options"], one.references) == ({"A": "cyst", "B": "glioma"}, ("B",))


def test_class_numbers_become_their_names(tmp_path):
    import datasets

    label = datasets.ClassLabel(names=["no", "yes"])
    for column, feature, wanted in (([1], label, "yes"), ([[0, 1]], datasets.List(label), "no; yes")):
        datasets.Dataset.from_dict({"label": column}, datasets.Features(label=feature)).to_parquet(
            tmp_path / "t.parquet"
        )
        (tmp_path / "run.csv").write_text("answer\nyes\n")
        assert read_both(ANSWERS, tmp_path / "t.parquet", tmp_path / "run.csv", [])[0][0].references == (
            wanted,
        )


@pytest.mark.parametrize("other", ["prediction", "model_output", "llava_response", "gpt4_answer"])
def test_of_two_columns_that_could_hold_the_reply_none_is_guessed(read, other):
    run = f"id,answer,{other},output_tokens\n1,yes,yes,1\n2,liver,spleen,2\n"
    with pytest.raises(InputError, match=rf"line 3: (?=.*{other})(?=.*\banswer).*--column prediction=NAME"):
        read(TWO, run)
    for role in ("prediction", "answer"):
        assert read(TWO, run, f"{role}={other}")[1] == {"1": "yes", "2": "spleen"}
    assert read(TWO, run.replace("spleen", "liver"))[1] == {"1": "yes", "2": "liver"}


def test_one_file_may_hold_both_if_its_columns_are_named(read):
    both = "id,answer,gt\n1,no,yes\n"
    with pytest.raises(InputError, match=r"answer .* and gt .* the reference"):
        read(both, both)
    items, answers = read(both, both, "answer=gt")
    assert (items[0].references, answers) == (("yes",), {"1": "no"})
    with pytest.raises(InputError, match="Neither file has a column called 'truth'"):
        read(TWO, TWO, "answer=truth")


@pytest.mark.parametrize(
    ("references", "run"),
    [
        ("index,answer\n1,liver\n0,yes\n", "index,pred\n0,yes\n1,liver\n"),
        ("qid,index,answer\n0,1,liver\n1,0,yes\n", "index,pred\n0,yes\n1,liver\n"),
        ("answer\nliver\nyes\n", ",pred\n1,yes\n0,liver\n"),
        ("id,question,answer\n1,Which?,liver\n0,Is it?,yes\n", "question,text\nIs it?,yes\nWhich?,liver\n"),
        ("id,answer\n1,a; b\n", [{"question_id": 1, "text": ["a", "b"]}]),
    ],
)
def test_rows_pair_up_by_what_both_files_have(read, references, run):
    items, answers = read(references, run)
    assert answers == {one.key: one.references[0] for one in items}


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        ("pred\nliver\nyes\n", "needs its id"),
        ("id,question,pred\n0,Which?,liver\n1,Is it?,yes\n", "not that of the id"),
    ],
)
def test_rows_that_may_be_out_of_step_are_refused(read, run, cause):
    with pytest.raises(InputError, match=cause):
        read("id,question,answer\n1,Which?,liver\n0,Is it?,yes\n", run)


@pytest.mark.parametrize(
    "line", ["s1|modality|what kind of scan is this?|ct", "s1|what kind of scan is this?|ct"]
)
def test_the_question_in_a_vqa_med_line_is_no_reference(read, line):
    ((one,), _) = read(line, "s1|modality", task=find_config("vqa-med-2021").task(1))
    assert (one.references, one.inputs["question"]) == (("ct",), "what kind of scan is this?")


def test_a_copy_of_the_references_is_not_taken_for_the_reply(read):
    with pytest.raises(InputError, match=r"answer .* and llava "):
        read(TWO, "id,answer,llava\n1,yes,no\n2,liver,spleen\n")
    assert read(TWO, "id,answer,seconds,generated_at\n1,yes,1,May\n2,liver,2,May\n")[1] == {
        "1": "yes",
        "2": "liver",
    }


def test_a_box_is_one_answer_and_ids_that_count_up_pair_by_order(read):
    items, answers = read([{"index": 5.0, "answer": [1, 2, 3, 4]}], [{"prediction": [1, 2, 3, 4]}])
    assert answers == {"5": "[1, 2, 3, 4]"} == {one.key: one.references[0] for one in items}
