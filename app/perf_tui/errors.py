"""The error that reaches the user as one line."""


class UserError(Exception):
    """Bad usage or unreadable input. The message names the cause and, if there is one, the fix."""
