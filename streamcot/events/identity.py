"""When two ids, or two labels, are the same."""

from streamcot.events.batch import Label


def canonical(value: Label) -> str:
    """One spelling for `1`, `1.0` and `"1"`."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)
