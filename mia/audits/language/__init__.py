"""Audits of causal language models."""
