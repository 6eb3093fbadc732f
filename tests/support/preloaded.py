"""What the fork server imports. forks.py reloads those modules that keep a variable which tests set."""

import gc
from importlib import import_module

from portal.logs import hide_progress_bars

gc.disable()
hide_progress_bars()
for name in (
    "tests.support.forks",
    "portal.server",
    "portal.cli.evaluation",
    "portal.doctor",
    "evaluator.scoring.uploads",
    "datasets",
    "nltk",
    "openpyxl",
    "pyarrow.parquet",
    "sacrebleu",
    "scipy.optimize",
    "scipy.spatial",
    # Each fork imports the main module again, which is pytest's script unless xdist runs the tests.
    "pytest",
):
    import_module(name)
templates = import_module("portal.web.rendering")._templates
for name in templates.list_templates(["html"]):
    templates.get_template(name)
import_module("sqlalchemy.orm").configure_mappers()
# Or a fork's first collection would copy every page.
gc.freeze()
gc.enable()
