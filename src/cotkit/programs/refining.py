"""Get the advice that `dspy.Refine` has for a predictor.

Refine wraps the configured adapter in one that adds the advice to the inputs, and then asks in that
adapter's tags. cotkit's programs bring their own adapter, so they take the advice and stop the wrapper there.
"""

from typing import Any

import dspy

_NO_ADVICE = ("", "N/A")


class _AdvisedError(Exception):
    """Carries the advice out of the wrapper."""


class _Inputs(dict[str, Any]):
    def __setitem__(self, _name: str, advice: Any) -> None:
        raise _AdvisedError(advice)


def advice_for(signature: Any) -> str:
    adapter = dspy.settings.adapter
    if type(adapter).__module__ == dspy.Refine.__module__:
        try:
            adapter(None, {}, signature, [], _Inputs())
        except _AdvisedError as advised:
            if (advice := str(advised).strip()) not in _NO_ADVICE:
                return advice
    return ""
