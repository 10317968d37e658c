"""Audit a model that a user brings: from Python, or from files."""
