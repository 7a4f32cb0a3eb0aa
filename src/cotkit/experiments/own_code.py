"""Bring a user's own program, teleprompter or pattern into an experiment."""

import importlib
import inspect
import re
import sys
from hashlib import sha256
from pathlib import Path
from typing import Any

import dspy

from cotkit import programs
from cotkit.errors import InputError
from cotkit.metrics import answer_match

_REFERENCE = re.compile(r"(?P<module>[\w.]+?)(?:\.py)?:(?P<name>\w+)")


def find(reference: Any, base: Path) -> Any:
    """Return what "module:name" refers to, looking in `base` first. Anything but a string is itself."""
    if not isinstance(reference, str):
        return reference
    parts = _REFERENCE.fullmatch(reference)
    if not parts:
        raise InputError(f'{reference!r} does not name Python code. Write it as "module:name".')
    sys.path.insert(0, folder := str(base.resolve()))
    try:
        return getattr(importlib.import_module(parts["module"]), parts["name"])
    except Exception as error:  # Importing runs the user's code, which can raise anything.
        raise InputError(
            f"Cannot import {reference}: {type(error).__name__}: {error}. "
            "Put the module beside the spec, or install it."
        ) from error
    finally:
        sys.path.remove(folder)


def program(reference: Any, base: Path) -> dspy.Module:
    """Return a new program: a saved one, a copy of an instance, or what a class or function makes."""
    if _is_file(reference):
        return programs.load(base / reference)
    found = find(reference, base)
    made = found.deepcopy() if isinstance(found, dspy.Module) else _made(found, reference)
    if not isinstance(made, dspy.Module):
        raise InputError(f"The program {reference} is a {type(made).__name__}. Name a dspy.Module.")
    return made


def teleprompter(reference: Any, base: Path, *, labels: bool) -> Any:
    found = find(reference, base)
    if inspect.isclass(found) or not hasattr(found, "compile"):
        takes_metric = labels and callable(found) and "metric" in inspect.signature(found).parameters
        found = _made(found, reference, **({"metric": answer_match} if takes_metric else {}))
    if not hasattr(found, "compile"):
        raise InputError(f"The teleprompter {reference} has no compile method. Name a DSPy teleprompter.")
    return found


def fingerprint(reference: Any, base: Path) -> str:
    """Return a hash that changes with the file that defines `reference`, and with a program's own state."""
    if _is_file(reference):
        return sha256((base / reference).read_bytes()).hexdigest()
    found = find(reference, base)
    defined = found if inspect.isclass(found) or inspect.isroutine(found) else type(found)
    module = sys.modules.get(
        _REFERENCE.sub(r"\1", reference) if isinstance(reference, str) else defined.__module__
    )
    file = Path(getattr(module, "__file__", None) or "")
    if isinstance(found, dspy.Module):
        state = found.dump_state()
    else:
        simple = (str, int, float, list, tuple)
        state = (
            {}
            if defined is found
            else {key: each for key, each in vars(found).items() if isinstance(each, simple)}
        )
    named = ascii((title(reference), state)).encode()
    return sha256(named + (file.read_bytes() if file.is_file() else b"")).hexdigest()


def title(reference: Any) -> str:
    if _is_file(reference):
        return Path(reference).stem
    if isinstance(reference, str):
        return reference.rpartition(":")[2]
    return getattr(reference, "__name__", type(reference).__name__)


def _is_file(reference: Any) -> bool:
    return isinstance(reference, Path) or (isinstance(reference, str) and not _REFERENCE.fullmatch(reference))


def _made(factory: Any, reference: Any, **arguments: Any) -> Any:
    try:
        return factory(**arguments)
    except Exception as error:
        raise InputError(
            f"Cannot make {reference}: {type(error).__name__}: {error}. "
            "Name an instance, or a function that makes one."
        ) from error
