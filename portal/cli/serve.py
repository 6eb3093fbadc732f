from typing import Annotated

from typer import BadParameter, Option

from portal.cli.options import DataDir, Folder, Host, Port
from portal.logs import hide_progress_bars


def serve(
    folder: Folder,
    port: Port = 7860,
    host: Host = "127.0.0.1",
    data_dir: DataDir = None,
    rehearsal: Annotated[
        bool,
        Option("--rehearsal", help="Practise with local sign-in and throw-away state. A new DIR is made."),
    ] = False,
) -> None:
    """Serve a challenge, with a worker."""
    if rehearsal and data_dir:
        raise BadParameter("a practice keeps no state, so it takes no --data-dir.")

    hide_progress_bars()
    from portal import server

    if rehearsal:
        server.serve_practice(folder, host=host, port=port)
    else:
        server.serve(folder, host=host, port=port, data=data_dir)
