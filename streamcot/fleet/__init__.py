"""The daemon in two roles: any number of scorers, and one learner.

records ─► scorers ─► predictions
            ▲   │
     models │   ▼ reports
labels ──► learner ─► alarms, queries
"""
