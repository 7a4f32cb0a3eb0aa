"""Vote over several replies, output by output, and stop as soon as the rest could not change a winner."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from numbers import Real
from typing import Any, Self
from zlib import crc32

import dspy

from cotkit.answers import AnswerType
from cotkit.errors import InputError, unknown
from cotkit.programs.checking import check_count, refuse_unknown
from cotkit.programs.inspection import as_prediction, outputs_of, requests_of
from cotkit.programs.rationales import reasoning_field
from cotkit.programs.saving import HEADER, Saved, from_state, part
from cotkit.programs.tally import SecondOpinions, Tally


class Voting(Saved):
    """Ask its `members` in turn. A reply that cannot be parsed is no answer; any other failure is raised.

    The prediction has each output's winner, and the rest of the first reply that agrees with most of them.
    `votes` lists the answers drawn, as a dict for each reply if there are several outputs. `confidence` is
    the share of the replies that agree with the winner; with several outputs, the lowest such share.
    """

    lead: int | None = None
    second_opinions = False

    def _vote_on(self, field: str | None) -> None:
        self.field = field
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
            if name not in reasoning or each.kind != "any"
        }

    @property
    def requests(self) -> tuple[int, int]:
        """The fewest requests for one call, and the most."""
        fewest, most = zip(*map(requests_of, self.members), strict=True)
        return sum(fewest[: len(fewest) // 2 + 1][: self.lead]), sum(most)

    def forward(self, *values: Any, **inputs: Any) -> dspy.Prediction:
        tally = self._tally()
        while not tally.settled:
            reply = None
            with self._voter(len(tally.ballots)) as voter, suppress(dspy.AdapterParseError):
                reply = voter(*values, **inputs)
            tally.count(reply)
        return as_prediction(tally.outcome())

    async def aforward(self, *values: Any, **inputs: Any) -> dspy.Prediction:
        tally = self._tally()
        while not tally.settled:
            reply = None
            with self._voter(len(tally.ballots)) as voter, suppress(dspy.AdapterParseError):
                if hasattr(voter, "aforward"):
                    reply = await voter.acall(*values, **inputs)
                else:
                    reply = await asyncio.to_thread(voter, *values, **inputs)
            tally.count(reply)
        return as_prediction(tally.outcome())

    def _tally(self) -> Tally:
        rules = SecondOpinions if self.second_opinions else Tally
        return rules(self.outputs, self.field, len(self.members), self.lead)

    def _voter(self, number: int) -> AbstractContextManager[dspy.Module]:
        return nullcontext(self.members[number])


class SelfConsistency(Voting):
    """Sample any DSPy module several times and return its most frequent answer (Wang et al., 2023).

        solver = cotkit.SelfConsistency(cotkit.CoT(), samples=5)
        solver(question="...").confidence

    Every output but the reasoning is voted on, unless `field` names one.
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
        refuse_unknown(self, others)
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
        return _with_models(program, like)


class Vote(Voting):
    """Ask several programs in turn, such as one solver with different demos, and return the majority.

    Ties go to the earlier voter. With `lead`, the vote also ends once every output's answer is that many
    votes ahead, which saves requests on easy questions.

    With `second_opinions`, the first number that two voters give wins, the voters' confidences refine the
    vote's, and a first answer in words stands unchecked.
    """

    SETTINGS = ("lead", "field")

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
        refuse_unknown(self, others)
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
        header = super().dump_state(json_mode)[HEADER]
        return {HEADER: header, "voters": [voter.dump_state(json_mode) for voter in self.voters]}

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | ({"second_opinions": True} if self.second_opinions else {})

    @classmethod
    def _build(cls, settings: dict[str, Any], state: dict[str, Any], like: Any) -> Self:
        states = part(state, "voters")
        settings = settings | {"second_opinions": state[HEADER]["settings"].get("second_opinions", False)}
        if like is None:
            return cls([from_state(voter) for voter in states], **settings)
        shells = like.voters
        # One program, however often it is listed, stands for any number of its own class.
        are_ours = all(HEADER in voter for voter in states)
        if len(shells) != len(states) and (are_ours or len(set(map(id, shells))) == 1):
            shells = shells[:1] * len(states)
        if len(shells) != len(states):
            raise InputError(
                f"The saved vote has {len(states)} voters, and this one {len(shells)}. Give it as many."
            )
        return cls(list(map(_loaded, shells, states)), **settings)


def _loaded(shell: dspy.Module, state: dict[str, Any]) -> dspy.Module:
    if HEADER in state:
        return _with_models(from_state(state, shell), shell)
    voter = shell.deepcopy()
    voter.load_state(state)
    return _with_models(voter, shell)


def _with_models(loaded: dspy.Module, shell: dspy.Module) -> dspy.Module:
    """No model is saved, so each step keeps the one that it had."""
    for step, earlier in zip(loaded.predictors(), shell.predictors(), strict=False):
        step.lm = step.lm or earlier.lm
    return loaded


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
