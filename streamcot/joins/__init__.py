"""Bringing together, by id, what arrives apart."""
