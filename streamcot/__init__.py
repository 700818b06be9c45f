"""Learn from live multi-view streams with few labels."""
