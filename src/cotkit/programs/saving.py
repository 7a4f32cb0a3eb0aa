"""Save programs as plain JSON that says what they are, so that they load with no other code."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import dspy

from cotkit.errors import InputError, unknown
from cotkit.files import check_format, read_json

FORMAT = 1
HEADER = "cotkit"


class SavedModule(dspy.Module):
    """A module whose settings are saved beside DSPy's state.

    Each name in `SETTINGS` is both an argument of the constructor and an attribute. So is each of
    `OPTIONAL_SETTINGS`, which a file has only where it differs from the default that is given there.
    """

    SETTINGS: ClassVar[tuple[str, ...]] = ()
    OPTIONAL_SETTINGS: ClassVar[Mapping[str, Any]] = {}
    _classes: ClassVar[dict[str, type["SavedModule"]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("cotkit."):
            SavedModule._classes[cls.__name__] = cls

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        return self._header() | super().dump_state(json_mode)

    def load_state(self, state: dict[str, Any], *, allow_unsafe_lm_state: bool = False) -> Self:
        """Take over a saved state. If a part is missing or wrong, nothing changes."""
        saved_as = part(part(state, HEADER), "program")
        if saved_as != type(self).__name__:
            raise InputError(
                f"The saved program is a {saved_as}, not a {type(self).__name__}. Use cotkit.load."
            )
        loaded = self._restored(state, self)
        # The model and the callbacks belong to this process, not to the file.
        kept = {name: vars(self)[name] for name in ("lm", "callbacks", "history") if name in vars(self)}
        self.__dict__.update(vars(loaded) | kept)
        return self

    def load(self, path: str | os.PathLike[str], **_unused: Any) -> None:
        self.load_state(read_json(Path(path), "a saved program"))

    def _header(self) -> dict[str, Any]:
        return {HEADER: {"format": FORMAT, "program": type(self).__name__, "settings": self._settings()}}

    def _settings(self) -> dict[str, Any]:
        changed = [name for name, default in self.OPTIONAL_SETTINGS.items() if getattr(self, name) != default]
        return {name: getattr(self, name) for name in (*self.SETTINGS, *changed)}

    @classmethod
    def _restored(cls, state: dict[str, Any], like: "SavedModule | None" = None) -> Self:
        header = part(state, HEADER)
        check_format(part(header, "format"), FORMAT, "The saved program")
        saved = part(header, "settings")
        try:
            settings = {name: part(saved, name) for name in cls.SETTINGS}
            settings |= {name: saved.get(name, default) for name, default in cls.OPTIONAL_SETTINGS.items()}
            return cls._build(settings, state, like)
        except InputError:
            raise
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise InputError(f"The saved program is damaged ({error!r}). Save it again.") from error

    @classmethod
    def _build(cls, settings: dict[str, Any], state: dict[str, Any], like: Any) -> Self:
        """Return a new program from a state. `like` is the one being loaded into, if there is one."""
        return cls(**settings)


def load(path: str | os.PathLike[str]) -> dspy.Module:
    """Return the program saved at `path`, with its demos and settings. No code in the file is run.

    Its Enums and Pydantic models are new classes of the same shape, without the user's validators and
    methods, and a process pool cannot be sent them. A program's own `load` keeps the user's classes.
    """
    state = read_json(Path(path), "a saved program")
    try:
        return from_state(state)
    except InputError as error:
        raise InputError(f"Cannot load {path}. {error}") from error


def from_state(state: dict[str, Any], like: dspy.Module | None = None) -> dspy.Module:
    """Return the program of a state. It keeps the models of `like`, and the user's classes if it is its kin.

    The state of a user's own module does not say what that is, so it is loaded into a copy of `like`.
    """
    if HEADER in state:
        name = str(part(state[HEADER], "program"))
        if name not in SavedModule._classes:
            raise unknown("program", name, SavedModule._classes)
        saved = SavedModule._classes[name]
        is_kin = isinstance(like, SavedModule) and (isinstance(like, saved) or issubclass(saved, type(like)))
        program = saved._restored(state, like if is_kin else None)
    elif like is None:
        raise InputError(
            f"It lacks the part {HEADER!r}, so it is not one of cotkit's own programs. "
            "Build your program in Python and call its load method."
        )
    else:
        program = like.deepcopy()
        program.load_state(state)
    return program if like is None else with_models(program, like)


def with_models(loaded: dspy.Module, shell: dspy.Module) -> dspy.Module:
    """No model is saved, so each step keeps the one that it had."""
    for step, earlier in zip(loaded.predictors(), shell.predictors(), strict=False):
        step.lm = step.lm or earlier.lm
    return loaded


def part(state: Any, name: str) -> Any:
    if not isinstance(state, dict) or name not in state:
        raise InputError(f"The saved program lacks the part {name!r}. Save it again.")
    return state[name]
