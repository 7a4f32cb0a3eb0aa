"""Refuse a wrong option of a vote or a teleprompter when it is given, before any request."""

import inspect
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from cotkit.errors import InputError, unknown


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
