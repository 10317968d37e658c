"""Other people's models and data, read as their owners do: one library or format a file."""
