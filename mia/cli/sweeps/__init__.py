"""Sweeps: which jobs there are, how they share a machine, and what became of them."""
