"""Detectors read scored batches, labelled outcomes and a summary of the learner, and raise alarms."""
