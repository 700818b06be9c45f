"""The immutable model, and the pure function that serves it."""
