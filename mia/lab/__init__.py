"""Trains and queries models through the cache."""
