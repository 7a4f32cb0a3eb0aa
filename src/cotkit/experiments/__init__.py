"""Experiments: a `spec` becomes a `plan` of jobs, which the `runner` carries out into a run folder.

`methods` is the table of methods, and `resuming` finds the folder and what it began with. For each `job`, the
runner gets its `connections`, gives its program demos (`compiling`), has it answer the rows (`answering`),
and mirrors the results in MLflow (`tracking`). `selecting`, `reviewing`, `improving` and `matching` serve the
other commands. `runs` is the same job from Python, and `final_table` is what either hands on.
"""
