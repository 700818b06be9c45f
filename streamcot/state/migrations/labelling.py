"""From format 1 to format 2: label queries and default labels."""

from streamcot.state.migrations.tree import Arrays, Json


def snapshot(tree: Json, arrays: Arrays) -> None:
    """A cohort's real labels were all held, which is a new cohort's default. They are learned at the next turn."""
    tree["queries"], tree["defaults"] = tree.pop("asking"), tree.pop("silence")
    del tree["defaults"]["odds"]
