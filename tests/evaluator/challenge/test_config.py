import pytest

from evaluator.challenge.config import Config
from evaluator.errors import InputError
from tests.support.challenges import CONFIG

GOOD = CONFIG.format(top="", task="")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('rank_by = "accuracy"', "", r"tasks\[0\].rank_by: is required"),
        ('direction = "higher"', "", r"tasks\[0\].direction: is required"),
        ('"higher"', '"lower"', r"tasks\[0\]: .* direction would rank the worst first"),
        ('rank_by = "accuracy"', 'rank_by = "recall"', r"tasks\[0\].rank_by: 'recall' is not among"),
        ('"f1"', '"f2"', r"tasks\[0\].metrics\[1\]: 'f2' is not"),
        ("metrics =", "metric =", r"tasks\[0\].metric: is not a setting; did you mean metrics"),
        ('"answers"', '"riddles"', r"tasks\[0\].kind"),
        ('"higher"', '"higher"\nlimits.run_seconds = 0', r"tasks\[0\].limits.run_seconds: .* greater than 0"),
        ('"higher"', '"higher"\nseed = 3', r"tasks\[0\].seed: belongs in another table"),
        ('"higher"', '"higher"\nextra_columns = ["answer"]', r"extra_columns: 'answer' cannot"),
        ('"numpy"', '"-e ."', "base_requirements: '-e .' is not a requirement"),
        ("number = 1", "number = ", "not valid TOML.*line 6"),
    ],
)
def test_a_mistake_is_reported_with_its_key(tmp_path, old, new, message):
    (path := tmp_path / "challenge.toml").write_text(GOOD.replace(old, new))
    with pytest.raises(InputError, match=message):
        Config.read(path)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "clean").write_text(GOOD)
    (tmp_path / "saved").write_text(GOOD, encoding="utf-8-sig", newline="\r\n")
    assert Config.read(tmp_path / "saved") == Config.read(tmp_path / "clean")
