"""From format 1 to format 2: the learner and the served model."""
