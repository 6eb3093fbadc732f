"""The product's own source, which a portal hands to participants so that their command matches it."""

import io
import tomllib
import zipfile
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path

FULL_ARCHIVE, LIGHT_ARCHIVE = "medvqa-portal.zip", "medvqa-client.zip"
_LIGHT = "+client"
_ROOT = Path(__file__).resolve().parents[1]
# A wheel has no top folder of its own, so it carries the checkout's top files here.
_CARRIED = "portal/top_files"
_PACKED = _ROOT / _CARRIED
_TOP = _PACKED if _PACKED.is_dir() else _ROOT
_TOP_FILES = ("pyproject.toml", "README.md", "app.py", "requirements.txt", "packages.txt")
_SUFFIXES = (".py", ".toml", ".txt", ".json", ".html", ".css", ".js", ".md")
_PACKAGES = ("evaluator", "portal", "templates")
_PYPROJECT = tomllib.loads((_TOP / "pyproject.toml").read_text("utf-8"))
_PROJECT = _PYPROJECT["project"]
VERSION: str = _PROJECT["version"]
VISION_REQUIREMENTS: list[str] = _PROJECT["optional-dependencies"]["vision"]


def source_files() -> dict[str, Path]:
    packages = (path for name in _PACKAGES for path in sorted((_ROOT / name).rglob("*")))
    own = [path for path in packages if path.suffix in _SUFFIXES and not path.is_relative_to(_PACKED)]
    return {name: _TOP / name for name in _TOP_FILES} | {
        path.relative_to(_ROOT).as_posix(): path for path in own
    }


@cache
def source_archive() -> bytes:
    return _zipped({name: path.read_bytes() for name, path in source_files().items()})


@cache
def light_archive() -> bytes:
    """The same source with fewer dependencies. It carries the real top files, as a wheel does."""
    import tomlkit
    from packaging.requirements import Requirement

    kept = _PYPROJECT["tool"]["medvqa"]["light-dependencies"]
    project = _PROJECT | {
        # Another version, so that pip replaces either install with the other.
        "version": VERSION + _LIGHT,
        "readme": f"{_CARRIED}/README.md",
        "dependencies": [line for line in _PROJECT["dependencies"] if Requirement(line).name in kept],
    }
    light = {
        "build-system": _PYPROJECT["build-system"],
        "project": project,
        "tool": {"hatch": {"build": {"targets": {"wheel": {"packages": _PACKAGES}}}}},
    }
    files = {
        f"{_CARRIED}/{name}" if name in _TOP_FILES else name: path.read_bytes()
        for name, path in source_files().items()
    }
    return _zipped(files | {"pyproject.toml": tomlkit.dumps(light).encode()})


def is_light() -> bool:
    return any(
        distribution.version.endswith(_LIGHT)
        for distribution in metadata.distributions(name=_PROJECT["name"])
    )


def _zipped(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            # With a fixed time, the same source gives the same file.
            entry = zipfile.ZipInfo(f"medvqa_portal-{VERSION}/{name}")
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
