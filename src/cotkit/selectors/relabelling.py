"""Label a pool better than the model alone does, from its probabilities and the rows' embeddings.

A small model favours some labels whatever the row. Its most confident rows would be demos for those labels
only, so the pool is relabelled without that lean. Final answers are never corrected in this way, since a
label that it often gives may simply be common.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cotkit.answers import as_json
from cotkit.models.openmp import leaving_no_helpers
from cotkit.programs.menu import Menu
from cotkit.programs.shortlist import label_vectors
from cotkit.selectors.clustering import Vectors
from cotkit.selectors.traces import Trace

Table = NDArray[np.float64]  # A row for each trace, and a column for each label.

_LEAST_CHANCE = 1e-4
_LEAN = 0.75  # The power of a label's mean probability by which it is divided.
NEARNESS = 10.0  # Log-odds for a whole unit of cosine between a row and a label.
_NEIGHBOURS = 5
_NEIGHBOURS_SAY = 0.5  # Beside the row's own. With more, a rare label loses its last rows.


def relabelled(
    traces: Sequence[Trace], menus: Sequence[Menu], vectors: Vectors, embedder: str
) -> list[tuple[str, float]]:
    """Return the name of each trace's likeliest label, with the support for it, from 0 to 1."""
    entries = {name: entry for menu in menus for name, entry in zip(menu.values, menu.entries, strict=True)}
    names = list(entries)
    chances = np.array([chances_of(trace, menu, names) for trace, menu in zip(traces, menus, strict=True)])
    support = chances / chances.mean(axis=0) ** _LEAN
    # A letter means nothing, and rows on one subject are no likelier to share a yes or a no.
    if all(menu.has_words for menu in menus):
        meanings = label_vectors(list(entries.values()), embedder)
        support = _shares(support * np.exp(NEARNESS * vectors @ meanings.T))
        support = (support + _NEIGHBOURS_SAY * _of_neighbours(support, vectors)) * (chances > 0)
    labels = []
    for trace, menu, row in zip(traces, menus, _shares(support), strict=True):
        # A teacher knows better than the correction, which then only ranks its rows.
        name = (trace.borrowed and menu.name_of(trace.answer)) or names[row.argmax()]
        labels.append((name, round(float(row[names.index(name)]), 6)))
    return labels


def chances_of(trace: Trace, menu: Menu, names: Sequence[str]) -> list[float]:
    """A label that the row was not offered has none. After a plain request, the answer has most."""
    stored = trace.probabilities or {}
    given = {name: stored.get(str(as_json(value)), 0) for name, value in menu.values.items()}
    if not stored:
        said = menu.name_of(trace.answer)
        given = {name: 0.9 * (name == said) + 0.1 / len(given) for name in given}
    return [max(given[name], _LEAST_CHANCE) if name in given else 0 for name in names]


@leaving_no_helpers()
def _of_neighbours(support: Table, vectors: Vectors) -> Table:
    from sklearn.neighbors import NearestNeighbors

    count = min(_NEIGHBOURS, len(vectors) - 1)
    if not count:
        return support
    nearest = NearestNeighbors(n_neighbors=count).fit(vectors).kneighbors(return_distance=False)
    return support[nearest].mean(axis=1)


def _shares(table: Table) -> Table:
    return table / table.sum(axis=1, keepdims=True)
