"""All that cotkit does with MLflow. `tracker` mirrors a run folder, and `scorers` offers our metrics."""
