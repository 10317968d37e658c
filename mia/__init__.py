"""Measure how much a model reveals about who was in its training data."""
