"""The Space's entry point: serves the folder `challenge` if there is one, and the demo otherwise."""

from pathlib import Path

if __name__ == "__main__":
    from portal.server import serve, serve_demo

    if (folder := Path(__file__).parent / "challenge").is_dir():
        serve(folder, host="0.0.0.0", port=7860)
    else:
        serve_demo(host="0.0.0.0", port=7860)
