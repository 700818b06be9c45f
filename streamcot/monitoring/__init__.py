"""Windowed statistics, alarms and healing."""
