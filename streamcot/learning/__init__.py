"""The windows, the panel of learners and their referee."""
