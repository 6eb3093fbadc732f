import json

import pytest
from playwright.sync_api import expect

from evaluator.benchmarks import PRESETS, find_config, format_of
from evaluator.paths import TEMPLATES
from portal.cli.init import init
from tests.support.pages import signed_in_page
from tests.support.servers import Served, medvqa, until
from tests.support.sources import stand_in


@pytest.fixture
def gi_files(tmp_path):
    (references := tmp_path / "references.csv").write_text(
        "img_id,question,answer\na,Is it?,yes\na,How many?,2\n"
    )
    (run := tmp_path / "run.csv").write_text("img_id,question,answer\na,How many?,2\na,Is it?,no\n")
    return [
        "score",
        "--competition=gi-2025",
        "--task=1",
        "--references",
        references,
        "--predictions",
        run,
        "--json",
    ]


@pytest.mark.parametrize("preset", PRESETS)
def test_every_presets_task_has_a_reader_and_a_starter(preset):
    for task in find_config(preset).tasks:
        assert format_of(task).task == task
        assert list((TEMPLATES / task.starter).glob("submission_task*.py"))


def test_init_draws_a_secret_seed(tmp_path):
    for preset in PRESETS:
        init(tmp_path / preset, preset)
    seeds = {find_config(str(tmp_path / preset)).seed for preset in PRESETS}
    assert len(seeds) == len(PRESETS) and min(seeds) > 2**32


def test_score_prints_json_and_imports_neither_gradio_nor_torch(gi_files):
    done = medvqa(*gi_files, env={"PYTHONPROFILEIMPORTTIME": "1"})
    report = json.loads(done.stdout)
    assert (report["scores"]["rouge1"], report["by_group"]["question_type"]["count"]["meteor"]) == (0.5, 0.5)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "nltk" in imported
    assert not imported & {"gradio", "torch"}


def test_without_wordnet_meteor_stops_with_the_fix(gi_files, tmp_path):
    done = medvqa(*gi_files, env={"MEDVQA_WORDNET": str(tmp_path)})
    assert (done.returncode, done.stdout) == (1, "")
    assert "apt-get install wordnet-base" in done.stderr


@pytest.mark.slow
def test_init_import_and_serve_take_an_organizers_files_to_a_scored_upload(browser, hub, tmp_path):
    for number in range(4):
        stand_in(tmp_path / f"scans/s{number}.jpg")
    rows = "".join(f"q{number};s{number};Is it?;yes\n" for number in range(4))
    (tmp_path / "ours.csv").write_text(f"Our questions\nID;Scan;Question;Answer\n{rows}")
    folder = tmp_path / "challenge"
    assert medvqa("init", folder, "--preset", "custom").returncode == 0
    config = folder / "challenge.toml"
    config.write_text(config.read_text().replace('accepts = ["repo", "model"]', 'accepts = ["repo", "file"]'))
    flags = ["--task", 1, "--source", tmp_path / "ours.csv", "--cut", "sample=1,public=3"]
    assert "no column for image" in medvqa("import", folder, *flags).stderr
    assert "public: 3 rows on 3 images" in medvqa("import", folder, *flags, "--column", "image=Scan").stdout
    assert "left as it is" in medvqa("init", folder).stderr

    with Served(["serve", folder], tmp_path / "log", env=hub.environment) as server:
        page = signed_in_page(browser, server, "ada", "Submit")
        for content, words in (
            ("id,answer\nq0,yes\n", "is missing ids"),
            (rows.replace("Is it?;", ""), "Accepted"),
        ):
            content = content if content.startswith("id") else f"id;scan;answer\n{content}"
            page.get_by_label("Run file").set_input_files(
                {"name": "run.csv", "mimeType": "text/csv", "buffer": content.encode()}
            )
            page.get_by_role("button", name="Submit run file").click()
            expect(page.locator("#toast")).to_contain_text(words)
        assert until(server.board)[0]["scores"]["accuracy"] == 1


def test_import_shows_the_real_header_under_a_title_and_names_the_flag(challenge, tmp_path):
    (table := tmp_path / "q.csv").write_text("A study;;\nPhoto;Asked;Said\na;b;c\n")
    said = medvqa("import", challenge.folder, "--task=1", "--split=train", "--source", table).stderr
    assert "Its columns: 'Photo', 'Asked', 'Said'. Name yours like this: --column" in said
