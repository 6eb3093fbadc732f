from pathlib import Path

from portal.cli.options import DataDir, MaybeFolder, Out, PortalUrl


def archive(
    folder: MaybeFolder = None, out: Out = Path("archive"), portal: PortalUrl = "", data_dir: DataDir = None
) -> None:
    """Write the finished challenge as static pages."""
    from portal.cli.organizer_files import fetch, unpack
    from portal.web.archive import write_archive

    unpack(fetch(folder, data_dir, portal, "archive.zip", write_archive), out, first="index.html")
