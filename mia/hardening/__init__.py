"""Find the most useful model that passes the release gate."""
