import json

import pytest

from evaluator.errors import InputError
from evaluator.ranking.cases import read_cases
from evaluator.ranking.of_cases import rank_cases
from tests.support.servers import medvqa

HEADER = "task,case,algorithm,value,cluster\n"


def table(tmp_path, text):
    (path := tmp_path / "cases.csv").write_text(text)
    return path


def test_a_missing_case_counts_as_the_worst_value_and_is_reported(tmp_path):
    cases = read_cases(table(tmp_path, "Case;Algorithm;Value\n1;a;2,5\n2;a;8\n3;a;1,5\n1;b;1\n2;b;NA\n"))
    found = rank_cases(cases, sign=1)
    assert [(one.name, one.score) for one in found.overall.placings] == [("a", 4), ("b", 17 / 3)]
    assert found.missing == {"all": {"b": ["2", "3"]}}
    assert "too little data" in found.notes[1]
    assert rank_cases(cases, sign=-1, worst=0).overall.placings[1].score == 1 / 3


def test_names_that_look_like_numbers_or_gaps_stay_text(tmp_path):
    rows = "NA,007,task,1,nan\nNA,7,task,0,nan\nNA,7,007,1,nan\nNA,None,007,1,1.0\n"
    found = rank_cases(read_cases(table(tmp_path, HEADER + rows)), sign=-1)
    assert found.missing == {"NA": {"007": ["007"], "task": ["None"]}}


def test_half_a_character_in_a_name_is_replaced(tmp_path):
    (path := tmp_path / "cases.jsonl").write_text(json.dumps({"case": 1, "algorithm": "a\ud800", "value": 1}))
    assert list(read_cases(path)["all"]) == ["a?"]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("t,1,a,1,x\nt,1,a,2,x\n", "line 3: a has a second value"),
        ("t,1,a,1,x\nt,1,b,2,y\n", "cluster y here, and in x"),
        ("t,1,a,high,x\n", "'high' is not a number"),
        ('t,1,a,"1,234",x\n', "two ways"),
        ("t,1,a,inf,x\n", "not a number"),
        ("t,1,a,,x\n", "no value at all"),
        ("", "no rows"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, rows, words):
    with pytest.raises(InputError, match=words):
        read_cases(table(tmp_path, HEADER + rows))


@pytest.mark.slow
def test_several_tasks_are_ranked_by_mean_rank(tmp_path):
    rows = "".join(
        f"{task},{case},{name},{int((case * 7 + len(name)) % 10 < skill)},{case // 2}\n"
        for task in "xy"
        for name, skill in (("good", 9), ("fair", 6), ("bad", 2))
        for case in range(200)
    )
    done = medvqa("rank", table(tmp_path, HEADER + rows), "--json", "--out", tmp_path / "out")
    found = json.loads(done.stdout)
    assert [(one["algorithm"], one["rank"], one["score"], one["p_first"]) for one in found["ranking"]] == [
        ("good", 1, 1, 1),
        ("fair", 2, 2, 0),
        ("bad", 3, 3, 0),
    ]
    fair = found["tasks"]["x"][1]
    assert fair["score_interval"][0] < 0.6 < fair["score_interval"][1]
    assert (fair["rank_interval"], fair["separable_from_first"]) == ([2, 2], True)
    assert (tmp_path / "out/report.html").read_text().count("<svg") == 7
