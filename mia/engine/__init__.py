"""The way from a split and a target to results, which both entry points take."""
