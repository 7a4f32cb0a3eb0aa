"""Chain-of-thought prompting for open models, without labels."""
