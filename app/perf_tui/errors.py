"""The errors that cross packages."""


class UserError(Exception):
    """Bad usage or unreadable input. The message names the cause and, if there is one, the fix."""


class IntervalsNeeded(Exception):
    """A blind spot has turned out to reach back into a hollowed segment."""
