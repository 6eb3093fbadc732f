"""The product's own source, which a portal hands to participants so that their command matches it."""

import io
import tomllib
import zipfile
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
# A wheel has no top folder of its own, so it carries the checkout's top files here.
_PACKED = _ROOT / "portal" / "top_files"
_TOP = _PACKED if _PACKED.is_dir() else _ROOT
_TOP_FILES = ("pyproject.toml", "README.md", "app.py", "requirements.txt", "packages.txt")
_SUFFIXES = (".py", ".toml", ".txt", ".json", ".html", ".css", ".js", ".md")
_PROJECT = tomllib.loads((_TOP / "pyproject.toml").read_text("utf-8"))["project"]
VERSION: str = _PROJECT["version"]
VISION_REQUIREMENTS: list[str] = _PROJECT["optional-dependencies"]["vision"]


def source_files() -> dict[str, Path]:
    packages = (
        path for name in ("evaluator", "portal", "templates") for path in sorted((_ROOT / name).rglob("*"))
    )
    own = [path for path in packages if path.suffix in _SUFFIXES and not path.is_relative_to(_PACKED)]
    return {name: _TOP / name for name in _TOP_FILES} | {
        path.relative_to(_ROOT).as_posix(): path for path in own
    }


@cache
def source_archive() -> bytes:
    with zipfile.ZipFile(
        buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
    ) as archive:
        for name, path in source_files().items():
            archive.write(path, f"medvqa_portal-{VERSION}/{name}")
    return buffer.getvalue()
