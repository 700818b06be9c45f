"""From labels and unlabelled records to the model that is served. Start at `learner.py`.

`refit.py` runs the `methods/` on the `windows.py`, `ensemble/` weighs their heads by stacking, and `online/` learns
between refits.
"""
