"""The windows, the ensemble of learners and their referee."""
