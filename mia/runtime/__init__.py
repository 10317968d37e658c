"""Cores, devices, seeds, progress, locks and processes. It knows nothing of models or records."""
