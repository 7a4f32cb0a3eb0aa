"""Find a task's process vocabulary in its pool, with no labels."""
