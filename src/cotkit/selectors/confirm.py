"""Check demos with no golds, by asking the model again. An answer that holds is likely to be right.

`confirm_in_words` asks a candidate's question for a brief rationale. `confirm_in_sums` asks for sums, which
fail in other ways than words do. `try_demos` then tries the confirmed demos against none.
"""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import sqrt

import dspy

from cotkit.data import instruction_of
from cotkit.errors import InputError
from cotkit.execution.rows import ask_each
from cotkit.programs import CoT
from cotkit.programs.signatures import RATIONALE
from cotkit.programs.sums import Sums, assignments_in, is_numeric
from cotkit.selectors.patterns import count_steps, operators
from cotkit.selectors.selection import Choice, Draft
from cotkit.selectors.traces import Reasoner, Trace, count_numeric, shuffled

REPLIES_TO_CONFIRM = 2
_MOST_AHEAD = 4  # Candidates that are asked before their turn.
# Of a pool's answers, where no type is declared. A small model ends a few word problems in a sentence.
_NUMERIC_SHARE = 0.75

_FIRST_LOOK = 12  # The questions of a trial's first round, or a quarter of all if that is more.
MOST_DISPUTES = 16

_BE_BRIEF = "Reason in at most three short sentences."
# A small model copies the length of examples far better than it follows a request to be brief.
_BRIEF_EXAMPLES = [
    (
        "A beekeeper fills 7 crates with 6 jars of honey each, and sells 15 of the jars. "
        "How many jars does she still have?",
        "She fills 7 crates with 6 jars each, so she has 7 * 6 = 42 jars. "
        "She sells 15, so she still has 42 - 15 = 27 jars.",
        27,
    ),
    (
        "Ines knitted 31 hats and 9 scarves. She knitted 12 more hats than Omar. "
        "How many hats did Omar knit?",
        "Ines knitted 12 more hats than Omar, so Omar knitted 12 fewer than Ines. "
        "Omar knitted 31 - 12 = 19 hats.",
        19,
    ),
    (
        "Vera is taller than Wes. Wes is taller than Yusuf. Is Yusuf taller than Vera?",
        "Vera is taller than Wes, who is taller than Yusuf. So Vera is taller than Yusuf.",
        "no",
    ),
    (
        "Some geese were on a pond. After 8 flew off and 5 landed, there were 23. "
        "How many geese were there at first?",
        "Before the 5 landed, there were 23 - 5 = 18 geese. "
        "Before the 8 flew off, there were 18 + 8 = 26 geese.",
        26,
    ),
    (
        "Four friends rent a boat for 3 hours at $24 an hour, and get 25% off. "
        "They share the cost equally. How much does each pay?",
        "The boat costs 3 * 24 = 72 dollars. "
        "The discount is 72 * 0.25 = 18 dollars, so they pay 72 - 18 = 54 dollars. "
        "There are 4 friends, so each pays 54 / 4 = 13.5 dollars.",
        13.5,
    ),
]

logger = logging.getLogger(__name__)


def confirm_in_words(draft: Draft, sets: int = 1) -> None:
    """Keep up to `sets` times k of a shortlist: those that are sound, and whose outputs hold twice more.

    The student confirms them, even if a teacher wrote the pool. With no model, the first sound ones are kept.
    """
    shortlist, wanted = draft.selection.choices, sets * draft.k
    if draft.reasoner.lm:
        confirmed = _confirm_in_rounds(partial(_in_brief, brief_copy(draft.reasoner)), wanted, draft)
    else:
        confirmed = [replace(each, note="No model was set to confirm it.") for each in _sound(draft)[:wanted]]
    if sets > 1:
        # Every set needs a demo, as two voters with the same prompt would agree by design.
        taken = {choice.trace.question for choice in confirmed}
        spare = [choice for choice in shortlist if choice.trace.question not in taken]
        note = "Not confirmed; it keeps its voter apart from the others."
        confirmed += [replace(choice, note=note) for choice in spare[: max(sets - len(confirmed), 0)]]
    elif shortlist and len(confirmed) < draft.k:
        logger.warning(
            "Using %d demos, not %d: the other %d candidates had a false equation or a guess, or were "
            "not confirmed by further replies. A larger pool or a stronger model gives more.",
            len(confirmed),
            draft.k,
            len(shortlist) - len(confirmed),
        )
    draft.choose(confirmed)


def confirm_in_sums(draft: Draft) -> None:
    """Put a `Sums` in the predictor's place, whose demos are the candidates that its sums confirm."""
    draft.reasoner = sums = Reasoner(Sums.like(draft.reasoner.predictor, draft.reasoner.reasoning), RATIONALE)
    if not answers_in_numbers(draft):
        raise InputError(
            f"Sums answer only a task whose answers are numbers, and {count_numeric(draft.traces)} of "
            f"the pool's {len(draft.traces)} are. Use pa-cot-plus (cotkit.PACoTPlus), which uses words."
        )
    if not sums.lm:
        raise InputError("No model is set to write the sums. Call dspy.configure(lm=cotkit.connect()).")
    confirmed = _confirm_in_rounds(partial(_in_sums, sums), draft.k, draft)
    if len(confirmed) < draft.k:
        logger.warning(
            "Using %d demos in sums, not %d: no other candidate's sums came to the answer in words. "
            "A larger pool or a stronger model gives more.",
            len(confirmed),
            draft.k,
        )
    draft.choose(confirmed)


def answers_in_numbers(draft: Draft) -> bool:
    """Go by the types of a `CoT`'s outputs, or by the pool's answers if none is declared."""
    declared = is_numeric(draft.reasoner.predictor.signature)
    return count_numeric(draft.traces) >= _NUMERIC_SHARE * len(draft.traces) if declared is None else declared


def brief_copy(reasoner: Reasoner) -> Reasoner:
    """Return a copy that is steered to reason in few words, and keeps its instruction."""
    predictor = reasoner.predictor
    if isinstance(predictor, CoT) and predictor.is_bare:
        examples = [dspy.Example(question=q, rationale=r, answer=a) for q, r, a in _BRIEF_EXAMPLES]
        return reasoner.with_demos(examples)
    signature = predictor.signature
    # CoT sends no instruction but the user's.
    sent = instruction_of(predictor.task_signature) if isinstance(predictor, CoT) else signature.instructions
    brief = reasoner.with_demos([])
    brief.predictor.signature = signature.with_instructions(f"{sent}\n{_BE_BRIEF}" if sent else _BE_BRIEF)
    return brief


def _sound(draft: Draft) -> list[Choice]:
    return [choice for choice in draft.selection.choices if not choice.trace.unsound]


def _confirm_in_rounds(confirm: Callable[[Choice], Choice | None], wanted: int, draft: Draft) -> list[Choice]:
    """Ask about as many candidates at a time as a set lacks, first from the clusters with the fewest demos.

    Rounds of one or two would leave the model idle. So once a candidate has failed, the next few in line
    are asked early. Their results count only when their turn comes, so the demos are the same.
    """
    candidates = _sound(draft)
    waiting = list(range(len(candidates)))
    results: dict[int, Choice | None] = {}
    confirmed: list[Choice] = []
    while waiting and len(confirmed) < wanted:
        demos_of = Counter(choice.cluster for choice in confirmed)
        waiting.sort(key=lambda at: demos_of[candidates[at].cluster])
        missing = draft.k - len(confirmed) % draft.k
        if not all(at in results for at in waiting[:missing]):
            ahead = min(missing, _MOST_AHEAD) if None in results.values() else 0
            asked = [at for at in waiting[: missing + ahead] if at not in results]
            title = f"confirming demos ({len(confirmed)} of {wanted} so far)"
            choices = [candidates[at] for at in asked]
            outcomes = ask_each(confirm, choices, draft.concurrency, title, draft.reasoner.predictor)
            results.update(zip(asked, outcomes, strict=True))
        confirmed += filter(None, map(results.get, waiting[:missing]))
        del waiting[:missing]
    return confirmed


def _is_confirmed(reasoner: Reasoner, trace: Trace, reply: Trace) -> bool:
    """Say whether a second reply is sound and gives the trace's outputs, and a sample then gives them too."""
    if reply.fault or reply.unsound or not all(reasoner.agreement(reply, trace)):
        return False
    return all(reasoner.agreement(reasoner.ask(trace, sampled=True), trace))


def _in_brief(brief: Reasoner, choice: Choice) -> Choice | None:
    """Return the choice with the shorter rationale, if a reply and a sample of `brief` give its outputs."""
    trace = choice.trace
    reply = brief.ask(trace)
    if not _is_confirmed(brief, trace, reply):
        return None
    # A bare answer would teach the model not to reason.
    reasons = count_steps(reply.rationale) > 1 or operators(reply.rationale)
    is_better = reasons and len(reply.rationale) < len(trace.rationale)
    return replace(choice, trace=replace(trace, rationale=reply.rationale)) if is_better else choice


def _in_sums(sums: Reasoner, choice: Choice) -> Choice | None:
    reply = sums.ask(choice.trace)
    lines = assignments_in(reply.rationale)
    # A bare number would teach the model to do the arithmetic itself.
    reckons = any(sign in line.partition("=")[2].strip(" -") for line in lines for sign in "+-*/")
    return replace(choice, trace=reply) if reckons and _is_confirmed(sums, choice.trace, reply) else None


def try_demos(draft: Draft, held_out: int) -> None:
    """Withdraw the demos if they do worse than none on up to `held_out` other questions of the pool.

    A majority of the model's replies stands in for the golds, so the trial can miss a small harm.
    """
    if not (draft.reasoner.predictor.demos and draft.reasoner.lm):
        return
    # Unusable traces count too, or zero-shot would be judged by its successes alone.
    pool = shuffled(draft.pool.traces_for(draft.name), draft.seed)
    questions, won, lost = _run_trial(draft.reasoner, draft.held_out(pool)[:held_out], draft.concurrency)
    outcome = (
        f"on {questions} other questions of the pool, the majority of replies sided with "
        f"zero-shot {lost} times and with the demos {won}"
    )
    if _is_harmful(won, lost):
        logger.warning("Using no demos: %s. Set held_out to 0 to keep them.", outcome)
        draft.choose([], note=outcome)
    else:
        logger.info("Keeping the demos: %s.", outcome)


def _is_harmful(won: int, lost: int) -> bool:
    """Say whether the demos trail by more than a standard error. If not, they are kept for their brevity.

    >>> _is_harmful(won=3, lost=6), _is_harmful(won=3, lost=7)
    (False, True)
    """
    return lost - won > sqrt(lost + won)


def _run_trial(shown: Reasoner, held_out: Sequence[Trace], concurrency: int) -> tuple[int, int, int]:
    """Return the number of questions tried, and of the disputes that the demos won and lost.

    Each is answered with the demos and without. Where the two differ, each prompt is sampled once, and the
    reply with more of the four votes wins, output by output. Demos that do not trail on the first few
    questions are kept then, as the rest seldom overturn that.
    """
    bare = shown.with_demos([])

    def both_replies(trace: Trace) -> tuple[Trace, Trace]:
        return shown.ask(trace), bare.ask(trace) if trace.borrowed else bare.adapted(trace)

    def sample(asked: tuple[Reasoner, Trace]) -> Trace:
        return asked[0].ask(asked[1], sampled=True)

    def support(reply: Trace, ballots: Sequence[Trace]) -> int:
        return sum(sum(shown.agreement(reply, ballot)) for ballot in ballots)

    def differ(first: Trace, second: Trace) -> bool:
        # An output that is missing agrees with nothing, so one that both lack is no dispute.
        return not support(first, [second]) == support(first, [first]) == support(second, [second])

    first = max(len(held_out) // 4, _FIRST_LOOK)
    answered = 0
    leads: list[int] = []
    for traces in (held_out[:first], held_out[first:]):
        pairs = list(
            filter(None, ask_each(both_replies, traces, concurrency, "trying demos", shown.predictor))
        )
        disputes = [pair for pair in pairs if differ(*pair)][: MOST_DISPUTES - len(leads)]
        # All at once, and the long zero-shot replies first, so that few requests are left to run alone.
        asked = [(reasoner, without) for reasoner in (bare, shown) for _, without in disputes]
        samples = ask_each(sample, asked, concurrency, "settling disputes", shown.predictor)
        for at, (with_demos, without) in enumerate(disputes):
            ballots = [with_demos, without, *filter(None, samples[at :: len(disputes)])]
            leads.append(support(with_demos, ballots) - support(without, ballots) if len(ballots) == 4 else 0)
        answered += len(pairs)
        won, lost = sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads)
        if lost <= won or len(leads) == MOST_DISPUTES:
            break
    return answered, won, lost
