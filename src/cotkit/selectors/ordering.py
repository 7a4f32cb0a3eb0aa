"""Put a classifier's demos in order. A small model's answers can turn on that as much as on the demos."""

from collections.abc import Sequence
from random import Random

from cotkit.programs.menu import SHORTLIST, menu_for
from cotkit.selectors.asking import ask_each
from cotkit.selectors.picking import shuffled
from cotkit.selectors.reasoner import Reasoner
from cotkit.selectors.recipe import Draft, Step
from cotkit.selectors.relabelling import chances_of
from cotkit.selectors.traces import Trace

_ORDERS = 4
_FEWEST_ROWS, _MOST_ROWS = 16, 48


class Shuffle(Step):
    """A small model would carry on a round of the labels, whatever the row."""

    def __call__(self, draft: Draft) -> None:
        choices = {id(choice.trace): choice for choice in draft.selection.choices}
        traces = shuffled((choice.trace for choice in choices.values()), draft.seed)
        draft.choose([choices[id(trace)] for trace in traces])


class TryOrders(Step):
    """Keep the order under which other rows of the pool are likeliest to get the labels that it gave them.

    Only for labels in words does the pool know better than the model. A long list is too slow to try.
    """

    def __call__(self, draft: Draft) -> None:
        reasoner, demos = draft.reasoner, draft.reasoner.predictor.demos
        menu = menu_for(reasoner.predictor.signature, {})
        if not (reasoner.lm and len(demos) > 1 and menu and menu.has_words and len(menu.values) <= SHORTLIST):
            return
        rows = draft.held_out(draft.traces)[:_MOST_ROWS]
        if len(rows) < _FEWEST_ROWS:
            return
        lots = Random(draft.seed)
        orders = [demos, *(lots.sample(demos, len(demos)) for _ in range(_ORDERS - 1))]
        agreements = [
            _agreement(reasoner.with_demos(order), rows, draft.concurrency, f"trying order {n} of {_ORDERS}")
            for n, order in enumerate(orders, 1)
        ]
        reasoner.predictor.demos = orders[agreements.index(max(agreements))]

    def most_replies(self, k: int, pool_size: int) -> int:
        return _ORDERS * min(_MOST_ROWS, pool_size)


def _agreement(reasoner: Reasoner, rows: Sequence[Trace], concurrency: int, title: str) -> float:
    def chance_of_its_label(row: Trace) -> float:
        menu = reasoner.predictor.menu(row.inputs)
        [chance] = chances_of(reasoner.ask(row), menu, [menu.name_of(row.answer)])
        return chance

    chances = ask_each(chance_of_its_label, rows, concurrency, title, reasoner.predictor)
    # Rounding lets equal orders tie on every machine, so that the first is kept.
    return round(sum(filter(None, chances)) / len(rows), 4)
