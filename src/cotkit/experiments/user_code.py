"""Bring a user's own program, signature, teleprompter or pattern into an experiment.

It is imported afresh, fitted to the task, and hashed, so that a run folder can tell when it has been edited.
"""

import importlib
import inspect
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import dspy

from cotkit import programs
from cotkit.answers import outline, output_types
from cotkit.data import Task
from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.garbage import collect_as_usual
from cotkit.metrics import answer_match
from cotkit.programs import CoT, Direct
from cotkit.programs.cascade import Cascade
from cotkit.programs.voting import Voting
from cotkit.selectors import Selector

_REFERENCE = re.compile(r"(?P<module>[\w.]+?)(?:\.py)?:(?P<name>\w+)")
_PLAIN = (str, int, float, list, tuple)


class UserCode:
    """The user's code for one run. A reference is "module:name", a saved program's path, or the object."""

    def __init__(self, base: Path) -> None:
        self.base = base
        self._imported: dict[str, tuple[ModuleType, dict[str, str]]] = {}

    def find(self, reference: Any) -> Any:
        """Return what "module:name" refers to, looking beside the spec first. Anything else is itself."""
        if not isinstance(reference, str):
            return reference
        if not (parts := _REFERENCE.fullmatch(reference)):
            raise InputError(f'{reference!r} does not name Python code. Write it as "module:name".')
        try:
            if parts["module"] not in self._imported:
                self._imported[parts["module"]] = _import_afresh(parts["module"], self.base)
            return getattr(self._imported[parts["module"]][0], parts["name"])
        except Exception as error:  # Importing runs the user's code, which can raise anything.
            raise InputError(
                f"Cannot import {reference}: {type(error).__name__}: {error}. "
                "Put the module beside the spec, or in the working folder, or install it."
            ) from error

    def program(self, reference: Any, signature: type[dspy.Signature]) -> dspy.Module:
        """Return a new program: a saved one, a copy of an instance, or what a class or function makes.

        A class or function with an argument `signature` is given the task's.
        """
        if is_file(reference):
            return programs.load(self.base / reference)
        found = self.find(reference)
        offered = {"signature": signature} if self.takes_signature(reference) else {}
        made = found.deepcopy() if isinstance(found, dspy.Module) else _made(found, reference, **offered)
        if not isinstance(made, dspy.Module):
            raise InputError(f"The program {reference} is a {type(made).__name__}. Name a dspy.Module.")
        return made

    def takes_signature(self, reference: Any) -> bool:
        return not is_file(reference) and _takes(self.find(reference), "signature")

    def selector_takes(self, reference: Any, argument: str) -> bool:
        """Say whether `reference` is a subclass of `Selector` that can be given the argument."""
        found = self.find(reference)
        if not (inspect.isclass(found) and issubclass(found, Selector)):
            return False
        return _takes(found, argument) or inspect.getfullargspec(found.__init__).varkw is not None

    def teleprompter(self, reference: Any, options: Mapping[str, Any], *, labels: bool) -> Any:
        """Return a teleprompter. A class of selector is given those of the `options` that it takes.

        An instance keeps its own settings. With `labels`, a class that takes a `metric` gets `answer_match`.
        """
        found = self.find(reference)
        if inspect.isclass(found) or not hasattr(found, "compile"):
            offered = {name: value for name, value in options.items() if self.selector_takes(found, name)}
            offered |= {"metric": answer_match} if labels and _takes(found, "metric") else {}
            found = _made(found, reference, **offered)
        if not hasattr(found, "compile"):
            raise InputError(f"The teleprompter {reference} has no compile method. Name a DSPy teleprompter.")
        return found

    def fingerprint(self, reference: Any) -> str:
        """Return a hash that changes with the file that defines `reference`, and with its own state."""
        if is_file(reference):
            return sha256((self.base / reference).read_bytes()).hexdigest()
        found = self.find(reference)
        defined = _definition(found)
        if isinstance(reference, str):
            module: Any = self._imported[_REFERENCE.sub(r"\1", reference)][0]
        else:
            module = sys.modules.get(defined.__module__)
        file = Path(getattr(module, "__file__", None) or "")
        settings = {} if defined is found else vars(found)
        state = {key: each for key, each in settings.items() if isinstance(each, _PLAIN)}
        named = ascii((title(reference), found.dump_state() if isinstance(found, dspy.Module) else state))
        return sha256(named.encode() + (file.read_bytes() if file.is_file() else b"")).hexdigest()

    def sources(self, reference: Any) -> dict[str, str]:
        """Return a hash of each piece of the user's code that `reference` runs, by its name."""
        if is_file(reference):
            return {}
        found = self.find(reference)
        if isinstance(reference, str):
            return self._imported[_REFERENCE.sub(r"\1", reference)][1]
        # An object may come from a notebook, or from a file that has been edited since.
        return {title(reference): digest(list(_bytecode(_definition(found), set())))}


def is_reference(given: Any) -> bool:
    """Say whether `given` names code, as in "module:name"."""
    return isinstance(given, str) and bool(_REFERENCE.fullmatch(given))


def title(reference: Any) -> str:
    if is_file(reference):
        return Path(reference).stem
    if isinstance(reference, str):
        return reference.rpartition(":")[2]
    return getattr(reference, "__name__", type(reference).__name__)


def is_file(reference: Any) -> bool:
    return isinstance(reference, Path) or (isinstance(reference, str) and not is_reference(reference))


def signature_brought_by(program: dspy.Module) -> type[dspy.Signature] | None:
    """Return the task that a program was made for, unless it takes any bare question, or does not say."""
    if type(program) is dspy.Predict:
        return program.signature
    if type(program) is dspy.ChainOfThought:
        return program.predict.signature.delete("reasoning")
    solvers = _solvers(program)
    return solvers[0].task_signature if solvers and not solvers[0].is_bare else None


def fit_to_task(program: dspy.Module, task: Task, instruction: str | None, label: str) -> None:
    """Give the program the task's kind of answer and instruction, or refuse what it cannot take."""
    solvers = _solvers(program)
    if instruction and not solvers:
        raise InputError(
            f"The program of {label} cannot take the instruction. Drop that, "
            "or name a function that makes the program from its argument `signature`."
        )
    is_bare = len(task.outputs) == 1 and all(each.is_bare for each in task.outputs.values())
    for solver in solvers:
        ours, asked = (
            {name: outline(each.dump()) for name, each in output_types(side).items()}
            for side in (solver.task_signature, task.signature)
        )
        if ours != asked and not is_bare:
            raise InputError(
                f"The program of {label} was made for other labels or outputs than {task.name} is given. "
                "Leave out --choices and --signature, or select its demos again."
            )
        if instruction:
            solver.signature = solver.signature.with_instructions(instruction)
    # Demos can be carried to data whose answers are of another kind.
    for predictor in program.predictors() if is_bare and task.kind else ():
        if isinstance(predictor, CoT | Direct):
            predictor.signature = predictor.signature_for_task(task.signature)


def _solvers(program: dspy.Module) -> list[CoT | Direct]:
    """Return the predictors that each do the whole task, which the steps of a user's module do not."""
    if isinstance(program, Voting):
        return [solver for member in program.members for solver in _solvers(member)]
    if isinstance(program, Cascade):
        return _solvers(program.program)
    return [program] if isinstance(program, CoT | Direct) else []


def _definition(found: Any) -> Any:
    return found if inspect.isclass(found) or inspect.isroutine(found) else type(found)


def _bytecode(code: Any, seen: set[int], names: dict[str, Any] | None = None) -> Iterator[Any]:
    """Yield the bytecode and constants of a class or function, and of the user's others that it names."""
    if isinstance(code, CodeType):
        yield code.co_code.hex(), code.co_names
        for each in (*code.co_consts, *map((names or {}).get, code.co_names)):
            yield from _bytecode(each, seen, names)
    elif isinstance(code, str | int | float):
        yield code
    elif (inspect.isclass(code) or inspect.isfunction(code)) and id(code) not in seen and _is_own(code):
        seen.add(id(code))
        if inspect.isfunction(code):
            yield from _bytecode(code.__code__, seen, code.__globals__)
        else:
            for member in (*code.__bases__, *filter(inspect.isfunction, vars(code).values())):
                yield from _bytecode(member, seen)


def _is_own(code: Any) -> bool:
    package = code.__module__.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    is_library = package == "cotkit" or package in sys.stdlib_module_names or "-packages" in file
    return package == "__main__" or not is_library


def _takes(factory: Any, argument: str) -> bool:
    # DSPy's metaclass hides a module's own arguments behind its __call__.
    maker = factory.__init__ if inspect.isclass(factory) else factory
    return inspect.isroutine(maker) and argument in inspect.signature(maker).parameters


def _made(factory: Any, reference: Any, **arguments: Any) -> Any:
    try:
        return factory(**arguments)
    except Exception as error:
        raise InputError(
            f"Cannot make {reference}: {type(error).__name__}: {error}. "
            "Name an instance, or a function that makes one."
        ) from error


def _import_afresh(name: str, folder: Path) -> tuple[ModuleType, dict[str, str]]:
    """Import `name` as it is on the disk now, whatever this process has imported before.

    `folder` is searched first. Return the module, with a hash of each file there that it ran.
    """
    collect_as_usual()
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
