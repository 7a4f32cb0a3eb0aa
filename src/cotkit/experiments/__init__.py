"""Specs, the runner, run folders, MLflow and reports."""
