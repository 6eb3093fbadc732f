"""Loads the organizers' tools, and calls them: `tool_host.py PLAN`, one line of JSON a call."""

from __future__ import annotations

import base64
import ctypes
import importlib.util
import io
import json
import os
import socket
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent
# What libraries read beside their own files.
_OF_THE_SYSTEM = (
    "/dev",
    "/etc/mime.types",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/sys",
    "/usr/lib",
    "/usr/share",
)


def load(path: Path) -> Any:
    spec = importlib.util.spec_from_file_location(f"medvqa_own_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def open_only(folders: Sequence[str]) -> None:
    """Where there is no sandbox, an argument such as "../../data" must not lead a tool to the references."""
    roots = [Path(folder).resolve() for folder in (*folders, sys.prefix, sys.base_prefix, *_OF_THE_SYSTEM)]

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.listdir", "os.scandir") and not isinstance(arguments[0], int):
            path = Path(os.fsdecode(arguments[0] or ".")).resolve()
            if not any(path.is_relative_to(root) for root in roots):
                raise PermissionError(f"A tool may read only its own folder, and not {path}.")

    sys.addaudithook(check)


def as_result(value: Any) -> dict[str, Any]:
    result = dict(value) if isinstance(value, dict) else {"image" if _is_image(value) else "result": value}
    if isinstance(result.get("image"), str) and result["image"].lower().endswith((".png", ".jpg", ".jpeg")):
        result["image"] = Path(result["image"])
    if _is_image(result.get("image")):
        result["image_base64"] = base64.b64encode(_image_bytes(result.pop("image"))).decode()
    return result


def _is_image(value: Any) -> bool:
    return isinstance(value, (bytes, Path)) or hasattr(value, "getpixel")


def _image_bytes(image: Any) -> bytes:
    if isinstance(image, bytes):
        return image
    if isinstance(image, Path):
        return image.read_bytes()
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"A result cannot hold a {type(value).__name__}.")
    return value.tolist()


def _reply(action: Callable[..., Any], *arguments: Any) -> bytes:
    try:
        text = json.dumps({"value": action(*arguments)}, default=_plain)
    # A tool may even call sys.exit.
    except BaseException as error:
        traceback.print_exc()
        own = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename.startswith(os.getcwd())
        ]
        where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        text = json.dumps({"raised": f"{type(error).__name__}: {str(error)[:500]}{where}"})
    return text.encode() + b"\n"


def main() -> None:
    plan, tools = json.loads(sys.argv[1]), {}
    schemas, sockets, init = (
        load(_HERE / name) for name in ("tool_schemas.py", "site/medvqa_sockets.py", "init.py")
    )
    line = socket.socket(socket.AF_UNIX)
    with sockets.address_of(plan["socket"]) as address:
        line.connect(address)
    # A rented machine is online during a rehearsal, and a portal may have no sandbox.
    if sys.platform == "linux":
        init.forbid_network(ctypes.CDLL(None))
    if plan["open_only"]:
        open_only([*plan["open_only"], str(_HERE)])
    sys.path.insert(0, os.getcwd())

    def start() -> list[Any]:
        tools.update(schemas.tools_of(load(Path(plan["file"]).absolute())))
        return [schemas.schema_of(name, function) for name, function in tools.items()]

    def call(asked: dict[str, Any]) -> dict[str, Any]:
        return as_result(tools[asked["name"]](asked["row"], **asked["arguments"]))

    line.sendall(_reply(start))
    for request in line.makefile("rb"):
        line.sendall(_reply(call, json.loads(request)))


if __name__ == "__main__":
    main()
