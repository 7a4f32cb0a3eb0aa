"""Count a vote's replies, output by output, with the equality of each output's type."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from cotkit.answers import ANY, AnswerType, Outputs
from cotkit.errors import InputError
from cotkit.programs.inspection import REMARKS, outputs_in, untyped
from cotkit.programs.rationales import REASONING_NAME


@dataclass
class Tally:
    """The ballots of one call. A reply that could not be parsed is a blank one."""

    types: Mapping[str, AnswerType]
    only: str | None  # The one output to vote on.
    most: int
    lead: int | None
    ballots: list[Outputs] = field(default_factory=list)

    def count(self, reply: Mapping[str, Any] | None) -> None:
        names = list(reply.keys()) if reply is not None else []
        if names and self.only and self.only not in names:
            raise InputError(f"Cannot vote on {self.only!r}: the outputs are {names}. Set field= to one.")
        # A user's module can return more than its steps declare.
        others = {name for name in names if not (name in REMARKS or REASONING_NAME.search(name))}
        known = untyped(others | ({self.only} if self.only else set())) | dict(self.types)
        types = {name: known[name] for name in names if name in known}
        self.ballots.append(outputs_in(reply, types) if reply is not None else Outputs({}))

    @property
    def settled(self) -> bool:
        left = self.most - len(self.ballots)
        sizes = ([*map(len, self._camps(name)), 0, 0] for name in self._voted())
        margin = min((first - second for first, second, *_ in sizes), default=0)
        return not left or margin > left or margin >= (self.lead or self.most)

    def outcome(self) -> Outputs:
        voted = self._voted() or list(self.types)
        winners = {name: next(iter(self._camps(name)), []) for name in voted}
        replies = [at for at, ballot in enumerate(self.ballots) if ballot.types]
        fitting = self.ballots[
            max(replies, key=lambda at: sum(at in camp for camp in winners.values()), default=0)
        ]
        drawn = [{name: ballot.read.get(name) for name in voted} for ballot in self.ballots]
        count = {
            "confidence": min(map(self._confidence, winners.values()), default=0.0),
            "votes": [each[voted[0]] for each in drawn] if len(voted) == 1 else drawn,
        }
        types = dict(fitting.types or self.types) | {name: self._type(name) for name in voted}
        unvoted = {name: value for name, value in fitting.read.items() if name not in voted}
        won = {name: drawn[camp[0]][name] for name, camp in winners.items() if camp}
        return Outputs(types, unvoted | won, fitting.remarks | count)

    def _confidence(self, camp: list[int]) -> float:
        return len(camp) / len(self.ballots)

    def _voted(self) -> list[str]:
        if self.only:
            return [self.only]
        return list(dict.fromkeys(name for ballot in self.ballots for name in ballot.types))

    def _type(self, name: str) -> AnswerType:
        return next(
            (ballot.types[name] for ballot in self.ballots if name in ballot.types), self.types.get(name, ANY)
        )

    def _camps(self, name: str) -> list[list[int]]:
        """Group the ballots' positions by what they say of an output: the largest first, then the oldest."""
        declared, values = self._type(name), (ballot.read.get(name) for ballot in self.ballots)
        # A user's module can return something else than its step gave under the same name.
        fits = all(value is None or declared.convert(value) is not None for value in values)
        ballots = [replace(ballot, types={name: declared if fits else ANY}) for ballot in self.ballots]
        camps: list[list[int]] = []
        for at, ballot in enumerate(ballots):
            if camp := next((camp for camp in camps if ballots[camp[0]].agrees(ballot, name)), None):
                camp.append(at)
            elif ballot.agrees(ballot, name):  # What is no answer agrees with nothing.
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
        in_words = any(isinstance(first.read.get(name), str) for first in self.ballots[:1] for name in voted)
        seconded = bool(voted) and all(any(len(camp) > 1 for camp in self._camps(name)) for name in voted)
        return in_words or seconded or super().settled

    def _confidence(self, camp: list[int]) -> float:
        """Count the last of the agreeing votes as only so much of one, which ranks rows of the same count."""
        own = [self.ballots[at].remarks.get("confidence") for at in camp]
        known = [each for each in own if isinstance(each, float)]
        return round((len(camp) - 1 + fmean(known or [1])) / len(self.ballots), 4) if camp else 0.0
