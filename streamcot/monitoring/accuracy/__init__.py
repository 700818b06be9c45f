"""Accuracy: measured on labels, and estimated before they come."""
