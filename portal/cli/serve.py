from portal.cli.options import DataDir, Folder, Host, Port


def serve(folder: Folder, port: Port = 7860, host: Host = "127.0.0.1", data_dir: DataDir = None) -> None:
    """Serve a challenge, with a worker."""
    from portal import server

    server.serve(folder, host=host, port=port, data=data_dir)
