"""Programs of other libraries, which the shipped specs compare cotkit's with."""

import dspy


def chain_of_thought() -> dspy.Module:
    """DSPy's own reasoning module, as it comes."""
    return dspy.ChainOfThought("question -> answer")
