"""Labels as they really come: from history, on request, and by default."""
