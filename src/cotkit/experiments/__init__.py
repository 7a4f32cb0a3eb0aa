"""Experiments: specs, the runner, run folders, MLflow and reports."""
