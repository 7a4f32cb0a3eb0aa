"""Say what has changed between two records of what makes a model's replies."""

from collections.abc import Mapping
from typing import Any

from cotkit.models.probes import from_other_weights

Identity = dict[str, Any]

_FACTS = {
    "weights": "the weights",
    "base": "the weights under the adapter",
    "revision": "the revision",
    "template": "the chat template",
    "precision": "the precision",
}


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Compare two results of `LM.identity`. What either did not record is no change.

    >>> differences({"precision": "float32"}, {"precision": "int8", "revision": "12fd25f"})
    ['the precision changed from float32 to int8']
    """
    found = [
        f"{words} changed from {before[fact]} to {now[fact]}"
        for fact, words in _FACTS.items()
        if before.get(fact) and now.get(fact) and before[fact] != now[fact]
    ]
    if (old := before.get("sampling")) and (new := now.get("sampling")):
        found += [
            f"{name} changed from {old.get(name)} to {new.get(name)}"
            for name in sorted(old | new)
            if old.get(name) != new.get(name)
        ]
    if from_other_weights(before.get("probes") or {}, now.get("probes") or {}):
        found.append(
            "the replies to a fixed probe changed, so the server has other weights, another template, "
            "or a template that prints today's date"
        )
    return found
