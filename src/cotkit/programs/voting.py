"""Vote over several replies, output by output, and stop as soon as the rest could not change a winner."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from statistics import fmean
from types import SimpleNamespace
from typing import Any, ClassVar, Self
from zlib import crc32

import dspy

from cotkit.answers import ANY, AnswerType, Outputs
from cotkit.errors import InputError, check_count, refuse_unknown_options, unknown
from cotkit.programs.module_outputs import (
    REASONING_NAME,
    REMARK_FIELDS,
    as_prediction,
    outputs_in,
    outputs_of,
    reasoning_field,
    requests_of,
    untyped,
    watching_steps,
)
from cotkit.programs.saving import HEADER, SavedModule, from_state, part, with_models


class Voting(SavedModule):
    """Ask its `members` in turn. A reply that cannot be parsed is no answer; any other failure is raised.

    The prediction has each output's winner, and the rest of the first reply that agrees with most of them.
    `votes` lists the answers drawn, as a dict for each reply if there are several outputs. `confidence` is
    the share of the replies that agree with the winner; with several outputs, the lowest such share.
    """

    lead: int | None = None
    second_opinions = False

    def _vote_on(self, field: str | None) -> None:
        self.field = field  # With None, every output is voted on.
        # Only a lone predictor's outputs are known before it is called.
        if isinstance(self.members[0], dspy.Predict | dspy.ChainOfThought):
            [predictor] = self.members[0].predictors()
            if field is None and len(self.outputs) == 1:
                [self.field] = self.outputs
            elif field is not None and field not in predictor.signature.output_fields:
                raise unknown("output to vote on:", str(field), self.outputs)

    @property
    def members(self) -> list[dspy.Module]:
        raise NotImplementedError

    @property
    def outputs(self) -> Mapping[str, AnswerType]:
        member = self.members[0]
        reasoning = set(map(reasoning_field, member.predictors()))
        return {
            name: each
            for name, each in outputs_of(member).items()
            if name not in reasoning or each.is_declared
        }

    @property
    def requests(self) -> tuple[int, int]:
        """The fewest requests for one call, and the most."""
        fewest, most = zip(*map(requests_of, self.members), strict=True)
        return sum(fewest[: len(fewest) // 2 + 1][: self.lead]), sum(most)

    def forward(self, *values: Any, **inputs: Any) -> dspy.Prediction:
        tally = self._tally()
        while not tally.settled:
            with self._next_turn(tally) as turn:
                turn.reply = turn.voter(*values, **inputs)
        return as_prediction(tally.outcome())

    async def aforward(self, *values: Any, **inputs: Any) -> dspy.Prediction:
        tally = self._tally()
        while not tally.settled:
            with self._next_turn(tally) as turn:
                if hasattr(turn.voter, "aforward"):
                    turn.reply = await turn.voter.acall(*values, **inputs)
                else:
                    turn.reply = await asyncio.to_thread(turn.voter, *values, **inputs)
        return as_prediction(tally.outcome())

    @contextmanager
    def _next_turn(self, tally: "Tally") -> Iterator[SimpleNamespace]:
        """Yield the next `voter`, and afterwards count the `reply` that the block has set, if any."""
        with self._voter(len(tally.ballots)) as voter, watching_steps() as steps:
            turn = SimpleNamespace(voter=voter, reply=None)
            with suppress(dspy.AdapterParseError):
                yield turn
        tally.count(turn.reply, steps)

    def _tally(self) -> "Tally":
        rules = SecondOpinions if self.second_opinions else Tally
        return rules(self.outputs, self.field, len(self.members), self.lead)

    def _voter(self, number: int) -> AbstractContextManager[dspy.Module]:
        return nullcontext(self.members[number])


class SelfConsistency(Voting):
    """Sample any DSPy module several times and return its most frequent answer (Wang et al., 2023).

        solver = cotkit.SelfConsistency(cotkit.CoT(), samples=5)
        solver(question="...").confidence

    Every output but the reasoning is voted on, unless `field` names one. An absent value is a vote too.
    """

    SETTINGS = ("samples", "temperature", "field")

    def __init__(
        self,
        module: dspy.Module,
        samples: int = 5,
        *,
        temperature: float = 0.7,
        field: str | None = None,
        **others: Any,
    ) -> None:
        super().__init__()
        refuse_unknown_options(self, others)
        check_count("samples", samples, 1, "Ask for 1 or more.")
        if not (isinstance(temperature, Real) and temperature > 0):
            raise InputError(f"temperature is {temperature!r}. Samples differ only at a temperature above 0.")
        self.module: dspy.Module = module
        self.samples: int = samples
        self.temperature: float = temperature
        self._vote_on(field)

    @property
    def members(self) -> list[dspy.Module]:
        return [self.module] * self.samples

    def _voter(self, number: int) -> AbstractContextManager[dspy.Module]:
        return sampling(self.module, number, self.temperature)

    @classmethod
    def _build(cls, settings: dict[str, Any], state: dict[str, Any], like: Any) -> Self:
        if like is None:
            return cls(from_state(state.get("module", {})), **settings)
        program = cls(like.module.deepcopy(), **settings)
        for name, parameter in program.named_parameters():
            parameter.load_state(part(state, name))
        return with_models(program, like)


class Vote(Voting):
    """Ask several programs in turn, such as one solver with different demos, and return the majority.

    Ties go to the earlier voter. With `lead`, the vote also ends once every output's answer is that many
    votes ahead, which saves requests on easy questions.

    With `second_opinions`, the first number that two voters give wins, the voters' confidences refine the
    vote's, and a first answer in words stands unchecked.
    """

    SETTINGS = ("lead", "field")
    OPTIONAL_SETTINGS: ClassVar = {"second_opinions": False}

    def __init__(
        self,
        voters: Sequence[dspy.Module],
        *,
        lead: int | None = None,
        field: str | None = None,
        second_opinions: bool = False,
        **others: Any,
    ) -> None:
        super().__init__()
        refuse_unknown_options(self, others)
        if not voters:
            raise InputError("A vote needs at least one program. Give it a list of them.")
        if lead is not None:
            check_count("lead", lead, 1, "Give a number of votes, or leave it out.")
        self.voters = list(voters)
        self.lead = lead
        self.second_opinions = second_opinions
        self._vote_on(field)

    @property
    def members(self) -> list[dspy.Module]:
        return self.voters

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        return self._header() | {"voters": [voter.dump_state(json_mode) for voter in self.voters]}

    @classmethod
    def _build(cls, settings: dict[str, Any], state: dict[str, Any], like: Any) -> Self:
        states = part(state, "voters")
        shells = [None] * len(states) if like is None else like.voters
        # One program, however often it is listed, stands for any number of its own class.
        are_ours = all(HEADER in voter for voter in states)
        if len(shells) != len(states) and (are_ours or len(set(map(id, shells))) == 1):
            shells = shells[:1] * len(states)
        if len(shells) != len(states):
            raise InputError(
                f"The saved vote has {len(states)} voters, and this one {len(shells)}. Give it as many."
            )
        return cls(list(map(from_state, states, shells)), **settings)


@dataclass
class Tally:
    """The ballots of one call, counted by each output's own equality. An unparsed reply is a blank one."""

    types: Mapping[str, AnswerType]
    only: str | None  # The one output to vote on.
    most: int
    lead: int | None
    ballots: list[Outputs] = field(default_factory=list)

    def count(self, reply: Mapping[str, Any] | None, steps: Sequence[dspy.Prediction] = ()) -> None:
        names = list(reply.keys()) if reply is not None else []
        if names and self.only and self.only not in names:
            raise InputError(f"Cannot vote on {self.only!r}: the outputs are {names}. Set field= to one.")
        # A user's module can return more than its steps declare.
        others = {name for name in names if not (name in REMARK_FIELDS or REASONING_NAME.search(name))}
        others -= {name for name, value in (reply or {}).items() if isinstance(value, dspy.Reasoning)}
        known = untyped(others | ({self.only} if self.only else set())) | dict(self.types)
        types = {name: known[name] for name in names if name in known}
        self.ballots.append(outputs_in(reply, types, steps) if reply is not None else Outputs({}))

    @property
    def settled(self) -> bool:
        left = self.most - len(self.ballots)
        sizes = ([*map(len, self._groups(name)), 0, 0] for name in self._voted())
        margin = min((first - second for first, second, *_ in sizes), default=0)
        return not left or margin > left or margin >= (self.lead or self.most)

    def outcome(self) -> Outputs:
        voted = self._voted() or list(self.types)
        winners = {name: next(iter(self._groups(name)), []) for name in voted}
        replies = [at for at, ballot in enumerate(self.ballots) if ballot.types]
        fitting = self.ballots[
            max(replies, key=lambda at: sum(at in group for group in winners.values()), default=0)
        ]
        drawn = [{name: ballot.read.get(name) for name in voted} for ballot in self.ballots]
        count = {
            "confidence": min(map(self._confidence, winners.values()), default=0.0),
            "votes": [each[voted[0]] for each in drawn] if len(voted) == 1 else drawn,
        }
        types = dict(fitting.types or self.types) | {name: self._type(name) for name in voted}
        unvoted = {name: value for name, value in fitting.read.items() if name not in voted}
        won = {name: drawn[group[0]][name] for name, group in winners.items() if group}
        return Outputs(types, unvoted | won, fitting.remarks | count)

    def _confidence(self, group: list[int]) -> float:
        return len(group) / len(self.ballots)

    def _voted(self) -> list[str]:
        if self.only:
            return [self.only]
        return list(dict.fromkeys(name for ballot in self.ballots for name in ballot.types))

    def _type(self, name: str) -> AnswerType:
        return next(
            (ballot.types[name] for ballot in self.ballots if name in ballot.types), self.types.get(name, ANY)
        )

    def _groups(self, name: str) -> list[list[int]]:
        """Group the ballots' positions by what they say of an output: the largest first, then the oldest."""
        declared, values = self._type(name), (ballot.read.get(name) for ballot in self.ballots)
        # A user's module can return something else than its step gave under the same name.
        fits = all(value is None or declared.convert(value) is not None for value in values)
        ballots = [replace(ballot, types={name: declared if fits else ANY}) for ballot in self.ballots]
        groups: list[list[int]] = []
        for at, ballot in enumerate(ballots):
            if group := next((group for group in groups if ballots[group[0]].agrees(ballot, name)), None):
                group.append(at)
            elif ballot.agrees(ballot, name):  # What is no answer agrees with nothing.
                groups.append([at])
        return sorted(groups, key=len, reverse=True)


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
        seconded = bool(voted) and all(any(len(group) > 1 for group in self._groups(name)) for name in voted)
        return in_words or seconded or super().settled

    def _confidence(self, group: list[int]) -> float:
        """The last agreeing vote counts as the voters' mean confidence, which ranks rows with equal votes."""
        own = [self.ballots[at].remarks.get("confidence") for at in group]
        known = [each for each in own if isinstance(each, float)]
        return round((len(group) - 1 + fmean(known or [1])) / len(self.ballots), 4) if group else 0.0


class _Rollout(str):
    """A sample's name. DSPy's `BestOfN` and `Refine` add a number to it for each of their tries."""

    def __add__(self, step: object) -> "_Rollout":
        return _Rollout(f"{self}+{step}")


@contextmanager
def sampling(program: dspy.Module, number: int, temperature: float) -> Iterator[dspy.Module]:
    """Yield the program that gives the sample of this number, with a cache entry and a seed of its own."""

    def varied(settings: Mapping[str, Any]) -> dict[str, Any]:
        rollout = _Rollout(f"{settings.get('rollout_id')}/{number}")
        options = {"temperature": temperature, "rollout_id": rollout}
        if settings.get("seed") is not None:
            options["seed"] = crc32(f"{settings['seed']}/{number}".encode()) >> 1  # Servers take 31 bits.
        return options

    lm = dspy.settings.lm
    overriding = {"temperature", "rollout_id", "seed"}
    if lm and not any(each.lm or each.config.keys() & overriding for each in program.predictors()):
        # The program itself is run where it can be, because optimizers know its steps by identity.
        with dspy.context(lm=lm.copy(**varied(lm.kwargs))):
            yield program
        return
    program = program.deepcopy()
    for predictor in program.predictors():
        predictor.update_config(**varied(getattr(predictor.lm or lm, "kwargs", {}) | predictor.config))
    yield program
