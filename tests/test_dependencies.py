import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from portal.distribution import source_files

PYPROJECT = tomllib.loads((Path(__file__).resolve().parents[1] / "pyproject.toml").read_text())
# They run in a participant's environment, which has requirements of its own.
GUESTS = (
    "templates/",
    "evaluator/running/guest/",
    "evaluator/demo/agent/",
    "evaluator/benchmarks/deeptumor_tools/",
)
# `replies` is how a module that a starter shares finds its neighbour there.
OWN = {"evaluator", "portal", "templates", "replies"}


def names(lines):
    return {canonicalize_name(Requirement(line).name) for line in lines}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_library_that_the_source_imports_is_declared():
    project, providers = PYPROJECT["project"], packages_distributions()
    declared = names(project["dependencies"]).union(*map(names, project["optional-dependencies"].values()))
    undeclared = {
        module: name
        for name, path in source_files().items()
        if name.endswith(".py") and not name.startswith(GUESTS)
        for module in set(imported(path)) - OWN - sys.stdlib_module_names
        if not names(providers.get(module, [module])) & declared
    }
    assert undeclared == {}


def test_the_light_install_keeps_only_what_the_full_one_has():
    assert set(PYPROJECT["tool"]["medvqa"]["light-dependencies"]) < names(
        PYPROJECT["project"]["dependencies"]
    )
