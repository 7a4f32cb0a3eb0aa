"""Mirror runs in MLflow."""
