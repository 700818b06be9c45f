"""The ensemble: its members, how they did on each label before it was learned, and the weights that follow."""
