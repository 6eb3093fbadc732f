from portal.cli.options import DataDir, Host, Port


def demo(port: Port = 7860, host: Host = "127.0.0.1", data_dir: DataDir = None) -> None:
    """Serve the built-in challenge, with a worker."""
    from portal.server import serve_demo

    serve_demo(host=host, port=port, data=data_dir)
