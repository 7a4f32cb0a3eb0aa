"""Tell which column plays which role, from its usual names or from the user's word."""

import re
from collections.abc import Iterable, Mapping
from string import ascii_lowercase

from cotkit.data.cells import quoted
from cotkit.data.table import Table
from cotkit.errors import InputError, unknown

# In order of preference, and in the form that `_key` gives.
_USUAL_NAMES = {
    "question": "question questions problem problems input prompt query questiontext q text",
    "answer": "answer answers finalanswer correctanswer answerkey label labels target gold correct "
    "groundtruth expected expectedanswer solution output",
    "choices": "choices options answerchoices",
    "rationale": "rationale reasoning chainofthought",
    "sentence1": "sentence1 sentencea text1 texta sent1 s1 question1",
    "sentence2": "sentence2 sentenceb text2 textb sent2 s2 question2",
    "score": "score similarity similarityscore relatednessscore relatedness goldscore gold label target",
}
_NAMES = {role: names.split() for role, names in _USUAL_NAMES.items()}
_OPTION_PREFIXES = ("", "option", "choice", "answer")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")

ROLES = tuple(_NAMES)
_PAIR_ROLES = {"sentence1", "sentence2", "score"}


class Columns:
    """Finds columns by role. `named` maps a role to the column that the user chose for it."""

    def __init__(self, named: Mapping[str, str] | None = None) -> None:
        self.named = {role.strip().lower(): str(name) for role, name in (named or {}).items()}
        for role in self.named:
            if role not in ROLES:
                raise unknown("column role", role, ROLES)
        chosen = {role: {_key(name)} for role, name in self.named.items()}
        self._keys = {role: set(names) for role, names in _NAMES.items()} | chosen

    def roles_in(self, headings: Iterable[object]) -> int:
        """Count the roles that a row would fill as the header: 0 without a question or a sentence.

        >>> Columns().roles_in(["ID", "Question ", "ANSWER"]), Columns().roles_in(["Quiz 3", "answer"])
        (2, 0)
        """
        keys = {_key(heading) for heading in headings if isinstance(heading, str)}
        roles = {role for role, names in self._keys.items() if names & keys}
        return len(roles) if roles & {"question", "sentence1", "sentence2"} else 0

    def fits(self, heading: str, role: str) -> bool:
        """Whether `heading` is a name of `role`."""
        return _key(heading) in self._keys[role]

    def find(self, table: Table, role: str) -> str | None:
        """Return the column for `role`, or None if the table has none."""
        if role in self.named:
            return self._exactly(table, role, self.named[role])
        taken = {_key(name) for name in self.named.values()}
        for usual in _NAMES[role]:
            if usual not in taken and (column := _only(table, role, usual)):
                return column
        # "A" is an answer beside "Q", but an option beside "B".
        keys = {_key(heading) for heading in table.header.values()}
        if role == "answer" and "q" in keys and "b" not in keys:
            return _only(table, role, "a")
        return None

    def require(self, table: Table, role: str) -> str:
        """Return the column for `role`, or say which columns there are."""
        column = self.find(table, role)
        if column is None:
            raise InputError(
                f"{table.origin} has no {role} column. Its columns are {_listing(table)}. Name one with "
                f"--column {role}=NAME, or add a header row if it has none."
            )
        return column

    def holds_pairs(self, table: Table) -> bool:
        """Whether the table is of sentence pairs rather than questions."""
        if self.named:
            return bool(_PAIR_ROLES & set(self.named)) or ("question" not in self.named and _has_pair(table))
        has_sentence = any(self.find(table, role) for role in ("sentence1", "sentence2"))
        return _has_pair(table) or (has_sentence and self.find(table, "question") is None)

    def options(self, table: Table) -> list[str]:
        """Return the columns that hold one option each, such as A, B, C or option_1, option_2."""
        if "choices" in self.named:
            name = self.named["choices"]
            if "," not in name or name in table.header:
                return []
            return [self._exactly(table, "choices", part.strip()) for part in name.split(",")]
        if self.find(table, "choices"):
            return []
        taken = {_key(name) for name in self.named.values()}
        by_key = {_key(heading): name for name, heading in table.header.items() if _key(heading) not in taken}
        series = [(prefix, list(ascii_lowercase)) for prefix in _OPTION_PREFIXES]
        series += [(prefix, [str(n) for n in range(1, 27)]) for prefix in ("option", "choice")]
        for prefix, marks in series:
            found = []
            for mark in marks:
                if prefix + mark not in by_key:
                    break
                found.append(by_key[prefix + mark])
            if len(found) > 1:
                return found
        return []

    def _exactly(self, table: Table, role: str, name: str) -> str:
        column = name if name in table.header else _only(table, role, _key(name))
        if column is None:
            raise InputError(
                f"{table.origin} has no column {name!r}. Its columns are {_listing(table)}. "
                f"Give one of them to --column {role}=NAME."
            )
        return column


def annotator_columns(table: Table) -> list[str]:
    """Return the columns that hold one annotator's scores each, such as annotator_a or rater 2."""
    pattern = re.compile(r"(?:annotator|rater)(?:\d+|[a-z])")
    return [name for name, heading in table.header.items() if pattern.fullmatch(_key(heading))]


def _has_pair(table: Table) -> bool:
    keys = {_key(heading) for heading in table.header.values()}
    return all(keys.intersection(_NAMES[role]) for role in ("sentence1", "sentence2"))


def _only(table: Table, role: str, key: str) -> str | None:
    found = [name for name, heading in table.header.items() if key and _key(heading) == key]
    if len(found) > 1:
        raise InputError(
            f"{table.origin} has several columns that could be the {role}: {', '.join(map(quoted, found))}. "
            f"Rename all but one, or choose with --column {role}=NAME."
        )
    return found[0] if found else None


def _key(heading: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", heading[:200]).casefold()


def _listing(table: Table) -> str:
    names = list(table.header)
    return ", ".join(map(quoted, names[:12])) + (", ..." if len(names) > 12 else "")
