"""Understand what a person wrote in a sheet: their marks, and their corrections."""

import re
import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from cotkit.answers import as_json, truth
from cotkit.data.cells import Fault, cell_text, quoted, structured
from cotkit.data.values import is_placeholder, typed_values
from cotkit.errors import InputError
from cotkit.records import Row, Types, row_choices, row_outputs
from cotkit.records.sheets import Filled
from cotkit.report.sheet_rows import shown_outputs

_Verdict = TypeVar("_Verdict")

# Beside those that `truth` knows. They are written as `_plain` leaves them.
_RIGHT = """right correct ok okay good pass + v ✓ ✔ ✅ ☑ √ 👍 ⭕ ○ ja j oui si sim tak evet да 是 对 はい
    richtig igaz dogru sand sann adevarat αληθεσ істина"""
_WRONG = """wrong incorrect bad fail ✗ ✘ ✕ ✖ ❌ ❎ × 👎 nein nee nej nei non nao nie hayır нет 否 错 いいえ
    hamis yanlis yanlıs falsk usann fals ψευδεσ хибність"""
_WORDS = dict.fromkeys(_RIGHT.split(), True) | dict.fromkeys(_WRONG.split(), False)
_SIDES = {"a": (True, False), "b": (False, True)}
_SIDES |= dict.fromkeys(("both", "ab", "a+b", "a,b", "a&b", "aandb", "either"), (True, True))
_SIDES |= dict.fromkeys(("neither", "none"), (False, False))
_MOST_NAMED = 5


class Check(NamedTuple):
    """A person's verdict on a row. `outputs` are the right ones, where they are known."""

    right: bool
    outputs: dict[str, Any] | None
    filled: Filled


def read_checks(
    filled: Sequence[Filled], refs: Container[str], row_of: Callable[[str], Row], types: Types
) -> dict[str, Check]:
    """Return the verdicts on those of `refs` that have a mark or a correction."""
    filled = [each for each in filled if each.ref in refs]
    words = {_plain(each.mark) for each in filled}
    # Alone, an x may be a tick or a cross, and a dash may be no mark at all.
    known = _WORDS | ({"x": False} if any(_WORDS.get(word) or truth(word) for word in words) else {})
    known |= {"-": False} if "+" in words else {}

    def meaning(mark: str) -> bool | None:
        return known.get(_plain(mark), truth(re.sub(r"[.,]0+$", "", mark.rstrip("!"))))

    _refuse_unread(filled, meaning, "y or n")
    checks: dict[str, Check] = {}
    for each in filled:
        if not (each.mark or each.correction):
            continue
        row = row_of(each.ref)
        corrected = correction_of(each, row, types)
        if not (each.mark or corrected) and is_placeholder(each.correction):
            continue
        agrees = corrected is not None and is_answer_of(row, corrected, types)
        right = bool(meaning(each.mark)) if each.mark else agrees
        check = Check(right, row_outputs(row, types).values if right else None if agrees else corrected, each)
        earlier = checks.setdefault(each.ref, check)
        if earlier.right != right or (earlier.outputs and check.outputs and earlier.outputs != check.outputs):
            raise _contradiction(earlier.filled, each)
        checks[each.ref] = earlier if earlier.outputs else check
    return checks


def read_sides(
    filled: Sequence[Filled], by_correction: Callable[[Filled], tuple[bool, bool]]
) -> dict[str, tuple[bool, bool]]:
    """Return whether A and B are right, for each row of a comparison that has a mark or a correction."""

    def meaning(mark: str) -> tuple[bool, bool] | None:
        return _SIDES.get(_plain(mark).replace(" ", ""))

    _refuse_unread(filled, meaning, "A, B, both or neither")
    sides: dict[str, tuple[tuple[bool, bool], Filled]] = {}
    for each in filled:
        if each.mark or each.correction:
            verdict = meaning(each.mark) or by_correction(each)
            earlier, source = sides.setdefault(each.ref, (verdict, each))
            if earlier != verdict:
                raise _contradiction(source, each)
    return {ref: verdict for ref, (verdict, _) in sides.items()}


def correction_of(filled: Filled, row: Row, types: Types) -> dict[str, Any] | None:
    """Return the row's outputs as corrected, or None if the correction gives no value of their types."""
    given = _by_field(filled.correction, types) if len(types) > 1 else dict.fromkeys(types, filled.correction)
    outputs, shown = row_outputs(row, types).values, shown_outputs(row, types)
    for name, cell in given.items():
        if cell_text(cell) != cell_text(shown[name]):
            [value] = typed_values([cell], types[name].among(row_choices(row, types)), filled.separator)
            if value is None or isinstance(value, Fault):
                return None
            outputs[name] = as_json(value)
    return outputs if given and filled.correction else None


def is_answer_of(row: Row, outputs: dict[str, Any], types: Types) -> bool:
    own, choices = row_outputs(row, types).values, row_choices(row, types)
    return all(
        own[name] == outputs[name] or each.among(choices).matches(own[name], outputs[name])
        for name, each in types.items()
    )


def _by_field(correction: str, names: Iterable[str]) -> dict[str, object]:
    """Part a correction of several outputs, which names those that change.

    >>> _by_field("Amount: 12,50; tags = a, b", ["amount", "tags", "paid"])
    {'amount': '12,50', 'tags': 'a, b'}
    """
    by_key = {name.casefold(): name for name in names}
    parts: Iterable[tuple[Any, object]]
    if isinstance(parsed := structured(correction), dict):
        parts = parsed.items()
    else:
        named = rf"(?:^|[;,\n])\s*({'|'.join(map(re.escape, by_key))})\s*[:=]\s*"
        before, *pieces = re.split(named, correction.rstrip(";"), flags=re.IGNORECASE)
        parts = [(None, before)] if before else zip(pieces[::2], pieces[1::2], strict=True)
    fields = {by_key.get(str(name).casefold(), ""): value for name, value in parts}
    return {} if "" in fields else fields


def _plain(mark: str) -> str:
    """Drop case, accents, closing signs, and what only gives an emoji its colour."""
    letters = unicodedata.normalize("NFKD", mark.casefold().rstrip(".!"))
    return "".join(each for each in letters if unicodedata.category(each) not in ("Mn", "Sk"))


def _refuse_unread(filled: Sequence[Filled], meaning: Callable[[str], _Verdict | None], wanted: str) -> None:
    unread = [
        f"{each.place}: {quoted(each.mark)}" for each in filled if each.mark and meaning(each.mark) is None
    ]
    if unread:
        rest = [f"and {len(unread) - _MOST_NAMED} more"] if len(unread) > _MOST_NAMED else []
        heading = f"Cannot read these marks. Write {wanted} under 'right', or leave the cell empty."
        raise InputError("\n  ".join([heading, *unread[:_MOST_NAMED], *rest]))


def _contradiction(one: Filled, other: Filled) -> InputError:
    return InputError(
        f"{one.place} and {other.place} say different things of the same row. "
        "Make them agree, or move the older file away."
    )
