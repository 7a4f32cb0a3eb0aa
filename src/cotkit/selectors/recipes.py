"""The recipe that selectors share (filter, describe, group, pick), and the table of its variants."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import cycle

from cotkit.selectors.clustering import Description, Join, averaged, end_to_end
from cotkit.selectors.patterns import Process, count_steps
from cotkit.selectors.traces import Trace, question_key

AUTO_COT_WORDS = 60
AUTO_COT_STEPS = 5


@dataclass(frozen=True)
class Recipe:
    """One way to pick demos.

    Attributes:
        describe: gives a trace's pattern, in parts that are embedded apart.
        join: makes one vector of the parts, for k-means. With None, nothing is embedded.
        by_steps: with no embedding, group by step count; otherwise all traces are one group.
        prefer: orders a group's members, lowest first; then the distance from the centre and the seed do.
        caveat: says what is amiss with a chosen trace, if anything.
    """

    describe: Callable[[Trace, Process], Description]
    join: Join | None = end_to_end
    by_steps: bool = False
    prefer: Callable[[Trace], float] = lambda trace: 0
    caveat: Callable[[Trace], str | None] = lambda trace: None


def _step(trace: Trace, process: Process) -> Description:
    return (str(count_steps(trace.rationale)),)


def _process(trace: Trace, process: Process) -> Description:
    return (" ".join(process(trace.rationale)),)


def _step_and_process(trace: Trace, process: Process) -> Description:
    return _step(trace, process) + _process(trace, process)


def _concatenated(trace: Trace, process: Process) -> Description:
    return (" ".join(_step_and_process(trace, process)).strip(),)


def _steps_if_too_long(trace: Trace) -> int:
    steps = count_steps(trace.rationale)
    return 0 if steps <= AUTO_COT_STEPS and len(trace.question.split()) <= AUTO_COT_WORDS else max(steps, 1)


def _over_the_limits(trace: Trace) -> str | None:
    if not _steps_if_too_long(trace):
        return None
    limits = f"{AUTO_COT_WORDS} words and {AUTO_COT_STEPS} steps"
    return f"No member of its cluster is within {limits}; this is the shortest."


PA_COT_VARIANTS: Mapping[str, Recipe] = {
    "concat": Recipe(_concatenated),
    "step": Recipe(_step),
    "process": Recipe(_process),
    "semantic": Recipe(lambda trace, process: (trace.rationale,)),
    "sep": Recipe(_step_and_process),
    "mean": Recipe(_step_and_process, averaged),
    "heuristic": Recipe(_step, join=None, by_steps=True),
}
AUTO_COT = Recipe(
    lambda trace, process: (trace.question,), prefer=_steps_if_too_long, caveat=_over_the_limits
)
BASELINES: Mapping[str, Recipe] = {
    "simple": Recipe(_step, join=None, prefer=lambda trace: count_steps(trace.rationale)),
    "complex": Recipe(_step, join=None, prefer=lambda trace: -count_steps(trace.rationale)),
    "random": Recipe(_step, join=None),
}


def candidates(traces: Iterable[Trace], seed: int) -> list[Trace]:
    """Return the usable traces, shuffled."""
    return shuffled((trace for trace in traces if not trace.fault), seed)


def shuffled(traces: Iterable[Trace], seed: int) -> list[Trace]:
    """Return the traces in an order that depends on the seed, and not on the pool's order."""

    def lot(trace: Trace) -> bytes:
        return blake2b(ascii((seed, trace.question, trace.rationale, trace.answer)).encode()).digest()

    return sorted(traces, key=lot)


def fewest_steps_groups(traces: Sequence[Trace], k: int) -> list[list[int]]:
    """Group positions by step count from 1 to `k`, and beyond only while there are too few questions."""
    by_steps = defaultdict(list)
    for position, trace in enumerate(traces):
        by_steps[count_steps(trace.rationale)].append(position)
    groups: list[list[int]] = []
    questions: set[str] = set()
    for steps, members in sorted(by_steps.items()):
        if steps > k and len(questions) >= k:
            break
        groups.append(members)
        questions.update(question_key(traces[member].question) for member in members)
    return groups


def go_round(groups: Sequence[Sequence[int]], traces: Sequence[Trace], k: int) -> list[tuple[int, int]]:
    """Take each group's next member in turn until there are `k`, with no question twice.

    Returns (group, position) pairs. The groups must hold `k` different questions.
    """
    chosen: dict[str, tuple[int, int]] = {}
    for group, members in cycle(enumerate(map(iter, groups))):
        for member in members:
            if (question := question_key(traces[member].question)) not in chosen:
                chosen[question] = (group, member)
                break
        if len(chosen) == k:
            break
    return list(chosen.values())
