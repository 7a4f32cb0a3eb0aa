"""Import a user's modules as they are on disk now, whatever this process has imported before."""

import importlib
import os
import sys
from collections.abc import Sequence
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any


def import_afresh(name: str, folder: Path) -> tuple[ModuleType, dict[str, str]]:
    """Import `name`, looking in `folder` first. Return it, with a hash of each file there that it ran."""
    finder = _Finder(folder.resolve())
    top = name.partition(".")[0]
    shadowed = top != "cotkit" and (folder / f"{top}.py").is_file()
    for known, module in list(sys.modules.items()):
        about = getattr(module, "__dict__", {})  # Asked for an attribute, a lazy module would import.
        ours = isinstance(about.get("__loader__"), _Loader) or finder.owns(known, about.get("__file__"))
        if ours or (shadowed and known == top):
            del sys.modules[known]
    importlib.invalidate_caches()
    sys.path.insert(0, str(finder.folder))
    sys.meta_path.insert(0, finder)
    try:
        return importlib.import_module(name), finder.hashes
    finally:
        sys.meta_path.remove(finder)
        sys.path.remove(str(finder.folder))


class _Finder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.hashes: dict[str, str] = {}

    def owns(self, name: str, file: Any) -> bool:
        top = name.partition(".")[0]
        inside = (f"{self.folder / top}.py", f"{self.folder / top}{os.sep}")
        return top != "cotkit" and isinstance(file, str) and file.startswith(inside) and file.endswith(".py")

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if not (spec and spec.origin and self.owns(name, spec.origin)):
            return None
        file = Path(spec.origin)
        self.hashes[file.relative_to(self.folder).as_posix()] = sha256(file.read_bytes()).hexdigest()
        spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Python's bytecode cache misses an edit that keeps a file's size and falls in the same second."""
        return self.source_to_code(self.get_data(self.path), self.path)
