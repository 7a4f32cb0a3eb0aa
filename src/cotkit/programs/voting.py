"""Vote over several replies, and stop as soon as the rest could not change the winner."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any, Self

import dspy

from cotkit.answers import read_answer, same_answer
from cotkit.errors import InputError
from cotkit.programs.saving import HEADER, Saved, from_state, part


class SelfConsistency(Saved):
    """Sample any DSPy module several times and return its most frequent answer (Wang et al., 2023).

        solver = cotkit.SelfConsistency(cotkit.CoT(), samples=5)
        solver(question="...").confidence

    The prediction is the first that gave the winning answer, with `confidence`, the share of the
    samples drawn that agree with it, and `votes`, every answer drawn. `field` names the output to vote on.
    """

    SETTINGS = ("samples", "temperature", "field")

    def __init__(
        self, module: dspy.Module, samples: int = 5, *, temperature: float = 0.7, field: str = "answer"
    ):
        super().__init__()
        if samples < 1 or temperature <= 0:
            raise InputError(
                f"Got {samples} samples at temperature {temperature}. "
                "Ask for 1 or more, at a temperature above 0."
            )
        self.module = module
        self.samples = samples
        self.temperature = temperature
        self.field = field

    def forward(self, **inputs: Any) -> dspy.Prediction:
        drawn = (sample(self.module, inputs, number, self.temperature) for number in range(self.samples))
        return _tally(drawn, self.samples, self.field)

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        return await asyncio.to_thread(self, **inputs)

    @classmethod
    def _build(cls, settings: dict[str, Any], state: dict[str, Any], like: Any) -> Self:
        if like is None:
            return cls(from_state(state.get("module", {})), **settings)
        program = cls(like.module.deepcopy(), **settings)
        for name, parameter in program.named_parameters():
            parameter.load_state(part(state, name))
        return program


class Vote(Saved):
    """Ask several programs in turn, such as one solver with different demos, and return the majority.

    The prediction is as `SelfConsistency` gives it. Ties go to the earlier voter. With `lead`, the
    vote also ends once an answer is that many votes ahead, which saves requests on easy questions.
    """

    SETTINGS = ("lead", "field")

    def __init__(
        self, voters: Sequence[dspy.Module], *, lead: int | None = None, field: str = "answer"
    ) -> None:
        super().__init__()
        if not voters:
            raise InputError("A vote needs at least one program. Give it a list of them.")
        self.voters = list(voters)
        self.lead = lead
        self.field = field

    def forward(self, **inputs: Any) -> dspy.Prediction:
        return _tally((voter(**inputs) for voter in self.voters), len(self.voters), self.field, self.lead)

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        return await asyncio.to_thread(self, **inputs)

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        header = super().dump_state(json_mode)[HEADER]
        return {HEADER: header, "voters": [voter.dump_state(json_mode) for voter in self.voters]}

    @classmethod
    def _build(cls, settings: dict[str, Any], state: dict[str, Any], like: Any) -> Self:
        states = part(state, "voters")
        if like is None or all(HEADER in voter for voter in states):
            return cls([from_state(voter) for voter in states], **settings)
        # One voter stands for any number of its own class.
        shells = like.voters * len(states) if len(like.voters) == 1 else like.voters
        if len(shells) != len(states):
            raise InputError(
                f"The saved vote has {len(states)} voters, and this one {len(shells)}. Give it as many."
            )
        voters = [shell.deepcopy() for shell in shells]
        for voter, saved in zip(voters, states, strict=True):
            voter.load_state(saved)
        return cls(voters, **settings)


def sample(program: dspy.Module, inputs: dict[str, Any], number: int, temperature: float) -> dspy.Prediction:
    """Return the program's sample of this number, which has a cache entry of its own."""
    lm = dspy.settings.lm
    options = {"temperature": temperature, "rollout_id": f"{lm and lm.kwargs.get('rollout_id')}/{number}"}
    if lm and not any(each.lm or each.config.keys() & options.keys() for each in program.predictors()):
        # The program itself is run where it can be, because optimizers know its steps by identity.
        with dspy.context(lm=lm.copy(**options)):
            return program(**inputs)
    program = program.deepcopy()
    for predictor in program.predictors():
        predictor.update_config(**options)
    return program(**inputs)


def agree(first: Any, second: Any) -> bool:
    """Return whether two answers are the same, however a program spelt them.

    >>> agree("1,000", 1000.0), agree("Paris.", "paris"), agree(None, None)
    (True, True, False)
    """
    if first is None or second is None:
        return False
    if any(character.isalpha() for character in f"{first}{second}"):
        return first == second or same_answer(str(first), str(second), "text")
    numbers = [
        each if isinstance(each, int | float) else _plain_number(str(each)) for each in (first, second)
    ]
    return first == second or (None not in numbers and same_answer(numbers[0], numbers[1], "number"))


def _plain_number(text: str) -> Any:
    is_one_number = set(text.strip().lstrip("-")) <= set("0123456789,.$€£%")
    return read_answer(text, "number") if is_one_number else None


def _tally(
    ballots: Iterable[dspy.Prediction], most: int, field: str, lead: int | None = None
) -> dspy.Prediction:
    drawn: list[dspy.Prediction] = []
    camps: list[list[dspy.Prediction]] = []
    for ballot in ballots:
        if field not in ballot:
            raise InputError(
                f"Cannot vote on {field!r}: the outputs are {list(ballot.keys())}. Set field= to one."
            )
        drawn.append(ballot)
        if camp := next((camp for camp in camps if agree(camp[0][field], ballot[field])), None):
            camp.append(ballot)
        elif ballot[field] is not None:
            camps.append([ballot])
        first, second = sorted([0, 0, *map(len, camps)], reverse=True)[:2]
        if first - second > most - len(drawn) or (lead and first - second >= lead):
            break
    winners = max(camps, key=len, default=[])
    outputs = dict((winners or drawn)[0].items())
    return dspy.Prediction(
        **outputs | {"confidence": len(winners) / len(drawn), "votes": [b[field] for b in drawn]}
    )
