"""One defense a file, and the denoisers that an attacker may apply to their answers."""
