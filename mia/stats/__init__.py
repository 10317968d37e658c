"""Statistics on arrays of scores. Higher always means member."""
