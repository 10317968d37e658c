"""Results, and their forms: files, the terminal, a plot, W&B."""
