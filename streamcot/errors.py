"""The one error that is the user's to mend."""


class UserError(Exception):
    """Shown as it is, with no traceback. The message names the thing, its place and the way out."""
