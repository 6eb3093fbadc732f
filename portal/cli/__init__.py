"""The `medvqa` command. Each file imports its heavy libraries only when its command runs."""

import io
import sys

import typer

from portal.cli.archive import archive
from portal.cli.audit import audit
from portal.cli.backup import backup, restore
from portal.cli.challenge_evaluate import challenge_evaluate, full_evaluate
from portal.cli.demo import demo
from portal.cli.deploy import deploy
from portal.cli.doctor import doctor
from portal.cli.eval_ import eval_
from portal.cli.export import export
from portal.cli.import_ import import_
from portal.cli.init import init
from portal.cli.lock import lock
from portal.cli.login import login
from portal.cli.new import new
from portal.cli.rank import rank
from portal.cli.report import report
from portal.cli.runner import runner
from portal.cli.score import score
from portal.cli.serve import serve
from portal.cli.status import logs, status
from portal.cli.submit import submit
from portal.cli.validate import validate
from portal.cli.validate_and_submit import validate_and_submit
from portal.process import prepare_process

app = typer.Typer(
    help="A leaderboard and submission portal for medical visual question answering challenges.",
    no_args_is_help=True,
    add_completion=False,
    # Tracebacks with locals would show tokens.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={
        "token_normalize_func": lambda name: name.replace("-", "_"),
        "help_option_names": ["-h", "--help"],
    },
)
_FOR_PARTICIPANTS = (login, new, validate, validate_and_submit, submit, status, logs, eval_, score)
_FOR_ORGANIZERS = (
    demo,
    init,
    import_,
    audit,
    lock,
    serve,
    challenge_evaluate,
    full_evaluate,
    rank,
    report,
    export,
    archive,
)
_FOR_HOSTS = (deploy, runner, backup, restore, doctor)
for command in (*_FOR_PARTICIPANTS, *_FOR_ORGANIZERS, *_FOR_HOSTS):
    app.command(command.__name__.rstrip("_"))(command)


def main() -> None:
    prepare_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="medvqa")
    except Exception as error:
        from evaluator.errors import MedVQAError, is_disk_full
        from portal.cli.full_install import full_install
        from portal.distribution import is_light

        if isinstance(error, ModuleNotFoundError) and is_light():
            sys.exit(f"This needs the full install, since the light one lacks {error.name}: {full_install()}")
        if isinstance(error, MedVQAError):
            sys.exit(str(error))
        if isinstance(error, OSError) and error.filename:
            sys.exit(f"{error.filename}: {error.strerror}.")
        if is_disk_full(error):
            sys.exit("The disk is full. Free some space, and run this again.")
        raise
