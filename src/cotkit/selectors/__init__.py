"""Teleprompters that pick demos without labels."""
