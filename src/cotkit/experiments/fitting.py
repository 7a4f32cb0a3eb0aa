"""Fit a program that was made earlier, and the task that it is now run on, to each other."""

import dspy

from cotkit.answers import KINDS, outline
from cotkit.data import Task
from cotkit.errors import InputError
from cotkit.programs import CoT, Direct
from cotkit.programs.voting import Voting


def signature_brought_by(program: dspy.Module) -> type[dspy.Signature] | None:
    """Return the task that a saved program was made for, unless it takes any bare question."""
    solvers = _solvers(program)
    return solvers[0].task_signature if solvers and not solvers[0].is_bare else None


def fit(program: dspy.Module, task: Task, instruction: str | None, label: str) -> None:
    """Give the program the task's kind of answer and instruction, or refuse what it cannot take."""
    solvers = _solvers(program)
    if instruction and not solvers:
        raise InputError(
            f"The program of {label} cannot take the instruction. Drop that, "
            "or name a function that makes the program from its argument `signature`."
        )
    for solver in solvers:
        ours, asked = (
            {name: outline(each.dump()) for name, each in side.outputs.items()} for side in (solver, task)
        )
        if ours != asked and task.kind not in (None, *KINDS):
            raise InputError(
                f"The program of {label} was made for other labels or outputs than {task.name} is given. "
                "Leave out --choices and --signature, or select its demos again."
            )
        if instruction:
            solver.signature = solver.signature.with_instructions(instruction)
    # Demos can be carried to data whose answers are of another kind.
    for predictor in program.predictors() if task.kind in KINDS else ():
        if isinstance(predictor, CoT | Direct):
            predictor.signature = predictor.signature_for_task(task.signature)


def _solvers(program: dspy.Module) -> list[CoT | Direct]:
    """Return the predictors that each do the whole task, which the steps of a user's module do not."""
    if isinstance(program, Voting):
        return [solver for member in program.members for solver in _solvers(member)]
    return [program] if isinstance(program, CoT | Direct) else []
