"""The errors that cross packages."""


class UserError(Exception):
    """Bad usage or unreadable input. The message names the cause and, if there is one, the fix."""
