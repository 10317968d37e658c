"""One attack a file, and what attacks share."""
