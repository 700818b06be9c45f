"""Turning what the monitor finds into commands for the learner."""
