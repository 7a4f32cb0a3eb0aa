"""Give `Extract` demos: rows that it is sure of, or rows that a user has marked.

A small model exaggerates its demos. After doubtful ones it copies doubtful words, and if all of them state
something it finds something in every row.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice, permutations, zip_longest
from random import Random
from statistics import median
from typing import Any

import dspy

from cotkit.answers import as_json
from cotkit.programs.extract import Extract, row_of
from cotkit.programs.quoting import is_copied
from cotkit.programs.signatures import Signature
from cotkit.programs.spans import size_of
from cotkit.selectors.selection import Draft, Groups
from cotkit.selectors.selector import DirectSelector
from cotkit.selectors.traces import Reasoner, Trace

_POOL_SIZE = 64
_USUAL_DEMOS, _MOST_MARKS = 16, 40
_USUAL_BYTES, _MOST_BYTES = 4000, 6000  # Of all their inputs, so that long rows give fewer demos.
_LEAST_CONFIDENCE = 0.7  # Of each value in a demo.
_NOTHING = ("states nothing",)


class ExtractPlus(DirectSelector):
    """Have an `Extract` read a pool, and pick sure demos of each output, and of rows that state none.

        extractor = cotkit.ExtractPlus().compile(cotkit.Extract(Booking), trainset=messages)

    No gold is used. In a larger program, each `Extract` gets demos from its own calls.

    Args:
        k: the most demos for each. By default 16, or fewer of long rows.
        demo_tokens: the most tokens for a prompt's demos. By default, half the room beside the reply.
        options: `seed` and `concurrency`.
    """

    SERVED = Extract
    UNSERVED = "it is no Extract. PACoTPlus picks the demos of steps that reason."

    @staticmethod
    def pool_size(signature: Signature) -> int:
        return _POOL_SIZE

    def _run_recipe(self, draft: Draft) -> None:
        draft.keep_usable(needs_k=False)
        extractor = draft.reasoner.predictor
        traces = [draft.reasoner.adapted(trace) for trace in draft.traces]
        sound = [trace for trace in traces if _is_sure(trace) and _is_clear(trace, extractor)]
        draft.traces = sorted(sound, key=lambda trace: -math.prod((trace.probabilities or {}).values()))
        stated = [_stated(trace.outputs, extractor) for trace in draft.traces]
        # Rows that state nothing would, alone, teach it to find nothing.
        groups = [] if set(stated) <= {_NOTHING} else _groups(stated)
        k = self.most_demos or _fitting(
            _USUAL_DEMOS, _USUAL_BYTES, [each.inputs for each in traces], extractor
        )
        patterns = [" ".join(each).strip() for each in stated]
        draft.choose(self._shuffled(draft.take_turns(k, patterns, groups)))
        draft.reasoner.limit_tokens(self.demo_tokens)


def with_marks(program: Extract, marked: Sequence[Mapping[str, Any]], *, seed: int = 0) -> Extract:
    """Return a copy whose demos are marked rows, each with its inputs and its right outputs.

    No model is asked. While the marks are few, demos that it picked itself stay beside them. A mark whose
    value is not in its row is passed over.
    """
    taught, rng = program.deepcopy(), Random(seed)
    fields = program.task_signature.fields
    rows = [dspy.Example({name: each[name] for name in fields if name in each}) for each in marked]
    rows = list(filter(program.can_show, rng.sample(rows, len(rows))))
    groups = _groups([_stated(row, program) for row in rows])
    in_turn = dict.fromkeys(at for turn in zip_longest(*groups) for at in turn if at is not None)
    demos = [rows[at] for at in islice(in_turn, _fitting(_MOST_MARKS, _MOST_BYTES, rows, program))]

    known = [row_of(program.signature, each) for each in marked]
    own = [demo for demo in program.demos if row_of(program.signature, demo) not in known]
    demos += own[: max(len(program.demos) - len(demos), 0)]
    taught.demos = rng.sample(demos, len(demos))
    Reasoner(taught, "").limit_tokens()
    return taught


def _is_sure(trace: Trace) -> bool:
    """A server with no log-probabilities casts no doubt."""
    stated = [name for name, value in trace.outputs.items() if value not in (None, [])]
    return all((trace.probabilities or {}).get(name, 1) >= _LEAST_CONFIDENCE for name in stated)


def _is_clear(trace: Trace, extractor: Extract) -> bool:
    """Say whether a trace can be shown, and none of its values is a part of another."""
    texts = [value for value in trace.outputs.values() if isinstance(value, str)]
    is_nested = any(f" {one} " in f" {other} " for one, other in permutations(texts, 2))
    return not is_nested and extractor.can_show(trace.inputs | trace.outputs)


def _stated(outputs: Mapping[str, Any], extractor: Extract) -> tuple[str, ...]:
    """Return the names of the outputs that have a value, and its labels."""
    types = extractor.outputs
    copied = tuple(name for name in types if is_copied(types[name]) and outputs.get(name) not in (None, []))
    labels = (f"{name}: {as_json(outputs.get(name))}" for name in types if not is_copied(types[name]))
    return (*copied, *labels) if copied else _NOTHING


def _groups(stated: Sequence[tuple[str, ...]]) -> Groups:
    """Return the rows that have each output or label. Those that state nothing get a quarter of the turns."""
    groups = defaultdict(list)
    for at, names in enumerate(stated):
        for name in names:
            groups[name].append(at)
    empty = groups.pop(*_NOTHING, [])
    turns = max(round(len(groups) / 3), 1)
    return [*groups.values(), *filter(None, (empty[turn::turns] for turn in range(turns)))]


def _fitting(most: int, most_bytes: int, rows: Sequence[Mapping[str, Any]], extractor: Extract) -> int:
    """Return how many rows of the median size fit in `most_bytes`, from 2 to `most`."""
    usual = median([size_of(row_of(extractor.signature, row)) for row in rows] or [0])
    return max(min(most, int(most_bytes // (usual + 1))), 2)
