"""Count a vote's replies, output by output, with the equality of each output's type."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import dspy

from cotkit.answers import ANY, AnswerType
from cotkit.errors import InputError
from cotkit.programs.inspection import REMARKS
from cotkit.programs.rationales import REASONING_NAME


@dataclass
class Tally:
    """The ballots of one call. A reply that could not be parsed is a blank one."""

    types: Mapping[str, AnswerType]
    only: str | None  # The one output to vote on.
    most: int
    lead: int | None
    ballots: list[dict[str, Any]] = field(default_factory=list)

    def count(self, reply: Mapping[str, Any] | None) -> None:
        ballot = dict(reply.items()) if reply is not None else {}
        if reply is not None and self.only and self.only not in ballot:
            raise InputError(
                f"Cannot vote on {self.only!r}: the outputs are {list(ballot)}. Set field= to one."
            )
        self.ballots.append(ballot)

    @property
    def settled(self) -> bool:
        left = self.most - len(self.ballots)
        sizes = ([*map(len, self._camps(name)), 0, 0] for name in self._voted())
        margin = min((first - second for first, second, *_ in sizes), default=0)
        return not left or margin > left or margin >= (self.lead or self.most)

    def prediction(self) -> dspy.Prediction:
        voted = self._voted() or list(self.types)
        winners = {name: next(iter(self._camps(name)), []) for name in voted}
        replies = [at for at, ballot in enumerate(self.ballots) if ballot]
        fitting = max(replies, key=lambda at: sum(at in camp for camp in winners.values()), default=0)
        drawn = [{name: ballot.get(name) for name in voted} for ballot in self.ballots]
        count = {
            "confidence": min(map(self._confidence, winners.values()), default=0.0),
            "votes": [each[voted[0]] for each in drawn] if len(voted) == 1 else drawn,
        }
        outputs = {name: drawn[camp[0]][name] if camp else None for name, camp in winners.items()}
        return dspy.Prediction((self.ballots[fitting] or dict.fromkeys(self.types)) | count | outputs)

    def _confidence(self, camp: list[int]) -> float:
        return len(camp) / len(self.ballots)

    def _voted(self) -> list[str]:
        if self.only:
            return [self.only]
        names = dict.fromkeys(name for ballot in self.ballots for name in ballot)
        return [
            name
            for name in names
            if name in self.types or not (name in REMARKS or REASONING_NAME.search(name))
        ]

    def _camps(self, name: str) -> list[list[int]]:
        """Group the ballots' positions by what they say of an output: the largest first, then the oldest."""
        values = [ballot.get(name) for ballot in self.ballots]
        declared = self.types.get(name, ANY)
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


class SecondOpinions(Tally):
    """The ballots of voters that check each other's numbers, until two agree.

    A tie goes to the earlier voter, not the surer: sums are short, so they are surer than words though less
    often right.
    """

    @property
    def settled(self) -> bool:
        voted = self._voted()
        # Where no type is declared, a row may have an answer in words, on which sums have nothing to say.
        in_words = any(isinstance(first.get(name), str) for first in self.ballots[:1] for name in voted)
        seconded = bool(voted) and all(any(len(camp) > 1 for camp in self._camps(name)) for name in voted)
        return in_words or seconded or super().settled

    def _confidence(self, camp: list[int]) -> float:
        """Count the last of the agreeing votes as only so much of one, which ranks rows of the same count."""
        own = [self.ballots[at].get("confidence") for at in camp]
        known = [each for each in own if isinstance(each, float) and "confidence" not in self.types]
        return round((len(camp) - 1 + fmean(known or [1])) / len(self.ballots), 4) if camp else 0.0
