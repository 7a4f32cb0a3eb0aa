"""The errors that cotkit raises on purpose, and the checks of options. A message names cause and remedy."""

import inspect
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any


class Error(Exception):
    """Base of every cotkit error. The command line prints it without a traceback."""


class InputError(Error, ValueError):
    """A name, setting or file is wrong, and the same call will fail again."""


class ModelError(Error):
    """The model cannot serve any request: it is down, or refuses the key or the address."""


class ChangedModelError(ModelError):
    """Other weights now answer under the model's name, so their replies must not join the earlier ones."""


class RequestError(Error):
    """One request failed. Others may still succeed."""


class OutageError(RequestError):
    """A request failed for a reason that may pass, so the failure says nothing about its question."""


class ContextError(RequestError):
    """A prompt does not fit in the model's context."""


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a name that is not among `known`, with the nearest one if it is close.

    >>> print(unknown("task", "gsm8", ["gsm8k", "svamp"]))
    Unknown task 'gsm8'. Did you mean 'gsm8k'? Choose from: gsm8k, svamp.
    """
    names = list(known)
    close = get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(names)}.")


def check_count(name: str, value: Any, least: int, remedy: str) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. {remedy}")


def refuse_unknown_options(owner: object, leftover: Iterable[str]) -> None:
    """Raise for the first of the options that no constructor of `owner` has taken."""
    for name in leftover:
        known = {
            option.name: None
            for base in type(owner).__mro__
            for option in inspect.signature(vars(base).get("__init__", lambda: None)).parameters.values()
            if option.name not in ("self", "callbacks")
            and option.kind not in (option.VAR_KEYWORD, option.VAR_POSITIONAL)
        }
        raise unknown(f"option of {type(owner).__name__}:", name, known)
