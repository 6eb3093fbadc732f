"""Wraps a few functions of other libraries, at the moment that a script imports them."""

from __future__ import annotations

import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

# By module: an attribute's name, and what makes its replacement from it.
_PATCHES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    **__import__("medvqa_pins").PATCHES,
    **__import__("medvqa015").PATCHES,
}


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        name, wrap = _PATCHES[self.name]
        # Another version of the library may not have it.
        if hasattr(module, name):
            setattr(module, name, wrap(getattr(module, name)))


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in _PATCHES else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder())
