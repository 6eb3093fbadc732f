import re
from pathlib import Path

import typer

from evaluator.challenge.config import Config, Task
from evaluator.challenge.metric_tables import MetricTable
from evaluator.challenge.models import AskingTable, ModelRules
from evaluator.challenge.rules import Page, Phase, Quota, RegistrationRules
from evaluator.errors import Reason
from evaluator.limits import Limits
from evaluator.metrics import METRICS
from portal.cli import app
from portal.distribution import source_files
from portal.settings import Settings

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    path: path.read_text() for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md"))
}
MANUAL = "\n".join(PAGES.values())
# Set by us for the sandbox's own programs, or a marker.
INTERNAL = {"MEDVQA_LOADED", "MEDVQA_PINS", "MEDVQA_REDIRECTS", "MEDVQA_REVISIONS", "MEDVQA_STUB"}


def lacking(names, text=MANUAL):
    return [name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?!\w)", text)]


def test_every_command_and_flag_is_documented():
    commands = typer.main.get_command(app).commands
    assert lacking(f"medvqa {name}" for name in commands) == []
    flags = {flag for command in commands.values() for option in command.params for flag in option.opts}
    spelt = re.sub(r"(?<=\w)-", "_", MANUAL)
    assert lacking({re.sub(r"(?<=\w)-", "_", flag) for flag in flags if flag.startswith("--")}, spelt) == []


def test_every_setting_is_documented():
    keys = [
        key
        for table in (Config, Task, Limits, Quota, RegistrationRules, Phase, Page, ModelRules, AskingTable)
        for key in table.model_fields
    ]
    assert lacking([f"`{key}`" for key in keys], PAGES[ROOT / "docs/challenge-file.md"]) == []
    assert lacking(f"`{key}`" for key in MetricTable.model_fields) == []
    variables = {
        field.validation_alias or f"MEDVQA_{name.upper()}" for name, field in Settings.model_fields.items()
    }
    variables |= {
        name for path in source_files().values() for name in re.findall(r"MEDVQA_[A-Z_]+", path.read_text())
    }
    assert lacking(variables - INTERNAL) == []


def test_every_metric_and_reason_is_documented():
    assert lacking(f"`{name}`" for name in (*METRICS, *Reason)) == []


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
            assert heading in [
                "",
                *(re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings),
            ], heading


def test_commands_in_the_text_have_the_flags_that_they_are_given():
    commands = typer.main.get_command(app).commands
    for name, rest in re.findall(r"`medvqa ([a-z_]+)([^`]*)`", MANUAL):
        known = {flag.replace("_", "-") for option in commands[name].params for flag in option.opts}
        assert set(re.findall(r"--[\w-]+", rest.replace("_", "-"))) <= known, name + rest


def test_every_page_and_picture_is_linked():
    files = [*ROOT.glob("docs/*.md"), *ROOT.glob("docs/pictures/*")]
    assert [file.name for file in files if not re.search(rf"[(/]{file.name}[)#]", MANUAL)] == []


def test_the_space_is_built_with_the_pinned_gradio():
    version = re.search(r"(?m)^gradio==(\S+)", (ROOT / "requirements.txt").read_text())[1]
    assert f"\nsdk_version: {version}\n" in PAGES[ROOT / "README.md"].split("---")[1]
