"""Beyond the paper: short demos on which the model agrees with itself, and a vote across sets of them."""

import logging
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import compress
from math import inf
from typing import Any

import dspy

from cotkit.answers import false_equations
from cotkit.errors import InputError, ModelError
from cotkit.programs.parallel import in_order
from cotkit.programs.voting import Vote, agree, sample
from cotkit.selectors.published import PACoT
from cotkit.selectors.selection import Choice, Selection
from cotkit.selectors.selector import DEFAULT_K
from cotkit.selectors.shortening import shorten
from cotkit.selectors.traces import Trace, answer_among, question_key, reasoning_field

CANDIDATES_PER_DEMO = 3
CONFIRMATIONS = 2
VOTING_SETS = 4
_TEMPERATURE = 0.7
_SETTLING_LEAD = 2

logger = logging.getLogger(__name__)


class PACoTPlus(PACoT):
    """Keep PA-CoT's variety of patterns, with demos that are short and likely to be right. No labels.

        solver = cotkit.PACoTPlus(k=8).compile(cotkit.CoT(), trainset=questions)

    A demo has no false equation, and two further samples give its answer. If fewer than `k` pass, those
    are used, with a warning. It takes the arguments of `PACoT`.
    """

    def __init__(self, k: int = DEFAULT_K, **options: Any) -> None:
        super().__init__(k, **options)
        self.recipe = replace(self.recipe, prefer=_length_if_sound)

    def select(self, traces: list[Trace], predictor: dspy.Predict) -> Selection:
        vocabulary, process = self._process(traces)
        questions = len({question_key(trace.question) for trace in traces})
        shortlisted = min(CANDIDATES_PER_DEMO * self.k, questions)
        selection = self._select(traces, process, shortlisted, partial(self._vetted, predictor=predictor))
        return replace(selection, choices=list(map(_shortened, selection.choices)), vocabulary=vocabulary)

    def _vetted(self, shortlist: list[Choice], predictor: dspy.Predict) -> list[Choice]:
        confirmed = self._confirmed(shortlist, predictor)
        if len(confirmed) < self.k:
            logger.warning(
                "Using %d demos, not %d: the other %d candidates had a false equation, or were not "
                "confirmed by further samples. A larger pool or a stronger model gives more.",
                len(confirmed),
                self.k,
                len(shortlist) - len(confirmed),
            )
        return confirmed

    def _confirmed(self, shortlist: list[Choice], predictor: dspy.Predict) -> list[Choice]:
        waiting = [choice for choice in shortlist if not false_equations(choice.trace.rationale)]
        if not (predictor.lm or dspy.settings.lm):
            return [replace(choice, note="No model was set to confirm it.") for choice in waiting[: self.k]]
        zero_shot = predictor.deepcopy()
        zero_shot.demos = []
        holds = partial(_holds, zero_shot, reasoning_field(predictor, self.reasoning))
        confirmed: list[Choice] = []
        while waiting and (missing := self.k - len(confirmed)):
            demos_of = Counter(choice.cluster for choice in confirmed)
            waiting.sort(key=lambda choice: demos_of[choice.cluster])
            asked, waiting = waiting[:missing], waiting[missing:]
            confirmed += compress(asked, in_order(holds, asked, self.concurrency))
        return confirmed


class PACoTVote(PACoTPlus):
    """Deal the demos of `PACoTPlus` into sets, and have them vote with the zero-shot program.

        solver = cotkit.PACoTVote().compile(cotkit.CoT(), trainset=questions)
        solver(question="...").confidence

    The vote ends once an answer leads by two. `field` names the output to vote on.
    """

    def __init__(self, k: int = DEFAULT_K, *, field: str = "answer", **options: Any) -> None:
        super().__init__(k, **options)
        self.field = field
        self._sets = min(k, VOTING_SETS)

    def compile(self, student: dspy.Module, **sources: Any) -> dspy.Module:
        compiled = super().compile(student, **sources)
        selections = vars(compiled).pop("selections")
        shares = (slice(at, None, self._sets) for at in range(self._sets))
        first, *others = (_with_share(compiled, selections, share) for share in shares)
        # The zero-shot voter differs most from the rest, so it has a say before the vote can end.
        voters = [first, _with_share(compiled, selections, slice(0)), *others]
        vote = Vote(voters, lead=_SETTLING_LEAD, field=self.field)
        vote.selections = selections
        return vote

    def shell(self, student: dspy.Module) -> dspy.Module:
        return Vote([student])

    def _vetted(self, shortlist: list[Choice], predictor: dspy.Predict) -> list[Choice]:
        """Give every voter a demo, as two with the same prompt would agree by design."""
        confirmed = self._confirmed(shortlist, predictor)
        taken = {choice.trace.question for choice in confirmed}
        spare = [
            replace(choice, note="Not confirmed; it keeps its voter apart from the others.")
            for choice in shortlist
            if choice.trace.question not in taken
        ]
        return (confirmed + spare)[: max(len(confirmed), self._sets)]


def _length_if_sound(trace: Trace) -> float:
    return inf if false_equations(trace.rationale) else len(trace.rationale)


def _holds(predictor: dspy.Predict, reasoning: str | None, choice: Choice) -> bool:
    trace = choice.trace
    fields = [name for name in predictor.signature.output_fields if name != reasoning]
    inputs = trace.inputs_for(predictor)
    try:
        samples = (sample(predictor, inputs, number, _TEMPERATURE) for number in range(CONFIRMATIONS))
        answers = (answer_among({name: drawn[name] for name in fields}) for drawn in samples)
        return all(agree(answer, trace.answer) for answer in answers)
    except (InputError, ModelError):
        raise
    except Exception as error:  # A user's predictor can fail in any way, on one sample alone.
        logger.warning("Could not confirm a demo: %s", str(error).partition("\n")[0][:200])
        return False


def _shortened(choice: Choice) -> Choice:
    trace = choice.trace
    return replace(choice, trace=replace(trace, rationale=shorten(trace.rationale, trace.answer)))


def _with_share(compiled: dspy.Module, selections: dict[str, Selection], share: slice) -> dspy.Module:
    voter = compiled.deepcopy()
    for name, predictor in voter.named_predictors():
        if name in selections:
            predictor.demos = predictor.demos[share]
    return voter
