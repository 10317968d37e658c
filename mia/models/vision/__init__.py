"""Networks on images. Everything here imports torch."""
