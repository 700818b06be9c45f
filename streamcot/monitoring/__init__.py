"""Detectors, alarms and accuracy. All of it only reads: `repair/` acts on what it finds."""
