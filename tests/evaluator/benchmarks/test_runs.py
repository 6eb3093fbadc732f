import pytest

from evaluator.benchmarks import find_config, format_of
from evaluator.benchmarks.runs import read_run
from evaluator.errors import InputError

GI = "img_id,question,answer\na,Is it?,yes\na,How many?,2\n"


def answers(tmp_path, competition, references, run, name="run.txt"):
    task = find_config(competition).task(1)
    (tmp_path / "references.txt").write_text(references)
    (tmp_path / name).write_text(run)
    found = read_run(task, tmp_path / name, format_of(task).references(tmp_path / "references.txt"))
    return {key: answer.text for key, answer in found.items()}


@pytest.mark.parametrize(
    "run",
    [
        "s1|cyst, bone\ns2|None\n",
        "Our second run|\n\ns1|cyst, bone\ns2|None\n",
        '"s1"|"cyst, bone"\n"s2"|"None"\n',
        "Run 2\ns1;cyst, bone\ns2;None\n",
    ],
)
def test_a_vqa_med_run_may_have_a_title_quotes_or_semicolons(tmp_path, run):
    assert answers(tmp_path, "vqa-med-2021", "s1|a\ns2|b\n", run) == {"s1": "cyst, bone", "s2": "None"}


def test_a_first_id_without_its_answer_is_not_taken_for_a_title(tmp_path):
    with pytest.raises(InputError, match="line 1"):
        answers(tmp_path, "vqa-med-2021", "s1|\ns2|b\n", "s2|b\n")


@pytest.mark.parametrize(
    "run",
    ["index,answer\n1.0,2\n0.0,no\n", "img_id,question,answer\na,How\xa0many?,2\na,Is  it?,no\n"],
)
def test_rows_are_found_by_a_data_frames_index_or_a_retyped_question(tmp_path, run):
    assert answers(tmp_path, "gi-2025", GI, run, "run.csv") == {"0": "no", "1": "2"}


def test_references_without_questions_are_read_with_the_question_that_an_import_gives_them(tmp_path):
    (references := tmp_path / "references.txt").write_text("synpic1|cyst\n")
    (item,) = format_of(find_config("vqa-med-2021").task(1)).references(references)
    assert item.inputs["question"] == "what abnormality is seen in the image?"
