"""Count a vote's replies, output by output, with the equality of each output's type."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import dspy

from cotkit.answers import ANY, AnswerType
from cotkit.errors import InputError
from cotkit.programs.rationales import REASONING_NAME

_OUR_OWN = ("confidence", "votes")
# What a prediction says of how it came about.
_REMARKS = ("cut_off", "reply", "logprobs", "probabilities")


class Tally:
    """The ballots of one call. There can be up to `most`, and a `lead` settles an output sooner."""

    def __init__(
        self, types: Mapping[str, AnswerType], field: str | None, most: int, lead: int | None
    ) -> None:
        self.ballots: list[dict[str, Any]] = []
        self._types = types
        self._field = field
        self._most = most
        self._lead = lead

    @contextmanager
    def counting(self) -> Iterator[Callable[[dspy.Prediction], None]]:
        """Yield the function that counts a reply. One that fails to parse is counted as a blank."""
        try:
            yield self._count
        except dspy.AdapterParseError:
            self.ballots.append({})

    @property
    def settled(self) -> bool:
        left = self._most - len(self.ballots)
        margins = []
        for name in self._fields():
            first, second = [*map(len, self._camps(name)), 0, 0][:2]
            margins.append(first - second)
        margin = min(margins, default=0)
        return not left or margin > left or margin >= (self._lead or self._most)

    def prediction(self) -> dspy.Prediction:
        fields = self._fields() or list(self._types)
        winners = {name: next(iter(self._camps(name)), []) for name in fields}
        replies = [at for at, ballot in enumerate(self.ballots) if ballot]
        fitting = max(replies, key=lambda at: sum(at in camp for camp in winners.values()), default=0)
        outputs = {name: self.ballots[camp[0]][name] if camp else None for name, camp in winners.items()}
        drawn = [{name: ballot.get(name) for name in fields} for ballot in self.ballots]
        return dspy.Prediction(
            **dict.fromkeys(self._types if not replies else ())
            | self.ballots[fitting]
            | outputs
            | {
                "confidence": min(map(len, winners.values()), default=0) / len(self.ballots),
                "votes": [each[fields[0]] for each in drawn] if len(fields) == 1 else drawn,
            }
        )

    def _count(self, reply: dspy.Prediction) -> None:
        ballot = dict(reply.items())
        if self._field and self._field not in ballot:
            raise InputError(
                f"Cannot vote on {self._field!r}: the outputs are {list(ballot)}. Set field= to one."
            )
        self.ballots.append(ballot)

    def _fields(self) -> list[str]:
        if self._field:
            return [self._field]
        names = dict.fromkeys(name for ballot in self.ballots for name in ballot if name not in _OUR_OWN)
        return [
            name
            for name in names
            if name in self._types or not (name in _REMARKS or REASONING_NAME.search(name))
        ]

    def _camps(self, name: str) -> list[list[int]]:
        """Group the ballots' positions by what they say of an output: the largest first, then the oldest."""
        values = [ballot.get(name) for ballot in self.ballots]
        declared = self._types.get(name, ANY)
        # A user's module can return something else than its step gave under the same name.
        fits = all(value is None or declared.convert(value) is not None for value in values)
        same = (declared if fits else ANY).same
        camps: list[list[int]] = []
        for at, value in enumerate(values):
            if camp := next((camp for camp in camps if same(values[camp[0]], value)), None):
                camp.append(at)
            elif same(value, value):  # What is no answer equals nothing.
                camps.append([at])
        return sorted(camps, key=len, reverse=True)
