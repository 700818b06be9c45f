"""Settings, one section in a file."""
