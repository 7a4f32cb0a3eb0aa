"""Chain-of-thought prompting for open models, with no labels.

dspy.configure(lm=cotkit.connect())
solver = cotkit.PACoT(k=8).compile(cotkit.CoT(), trainset=questions)
solver(question="...").answer
"""

import lazy_loader

__version__ = "0.3.0"

# The names are those of __init__.pyi. Each is imported on first use, so that `--help` does not wait for DSPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
