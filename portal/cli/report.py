from pathlib import Path

from portal.cli.options import DataDir, MaybeFolder, Out, PortalUrl


def report(
    folder: MaybeFolder = None, out: Out = Path("report"), portal: PortalUrl = "", data_dir: DataDir = None
) -> None:
    """Write the overview paper's figures and tables, as HTML, Markdown and LaTeX."""
    from portal.cli.organizer_files import fetch, unpack
    from portal.exports.report import write_report

    unpack(fetch(folder, data_dir, portal, "report.zip", write_report), out)
