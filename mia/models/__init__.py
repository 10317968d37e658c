"""Recipes and the models that they train. Each loads its heavy library on first use."""
