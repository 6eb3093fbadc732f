"""Participants' repos, as dictionaries of files."""

import io
import textwrap
import zipfile

from evaluator.paths import TEMPLATES

STARTER = {path.name: path.read_text() for path in (TEMPLATES / "plain").glob("*.*")}


def script(body="", *, task=1):
    """A repo that runs `body`, then answers "yes" to everything. `hidden` tells the two runs apart."""
    start = """
        import json, os, sys, time
        from pathlib import Path
        folder = Path(os.environ["MEDVQA_INPUT"])
        rows = [json.loads(line) for line in (folder / "metadata.jsonl").open()]
        hidden = os.environ["HF_HUB_OFFLINE"] == "1"
        predictions = [{"index": row["index"], "answer": "yes"} for row in rows]
    """
    end = f'Path("predictions_{task}.json").write_text(json.dumps({{"predictions": predictions}}))\n'
    return {f"submission_task{task}.py": "\n".join(map(textwrap.dedent, (start, body, end)))}


def wheel(name, version, files, *, requires=()):
    buffer = io.BytesIO()
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {line}\n" for line in requires)
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
        archive.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"]))
    return {f"{name}-{version}-py3-none-any.whl": buffer.getvalue()}


def runs_at_install(code):
    """A local package whose build runs `code`, and then fails so that uv prints what it wrote."""
    return {
        "requirements.txt": "./package\n",
        "package/pyproject.toml": 'build-system = {requires=[], build-backend="backend", backend-path=["."]}',
        "package/backend.py": textwrap.dedent(code) + "\nraise SystemExit(1)\n",
    }


def write_folder(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
