"""Records, their split into roles, and one file per source."""
