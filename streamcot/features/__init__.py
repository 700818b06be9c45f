"""Feature maps: from the raw rows of one view to what its heads read."""
