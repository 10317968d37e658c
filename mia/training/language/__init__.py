"""Load, read and tune Hugging Face language models."""
