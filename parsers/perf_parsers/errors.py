"""The one error that the parsers raise."""


class FormatError(Exception):
    """The input is not what its format promises. `offset` is the byte at fault, where known."""

    def __init__(self, problem: str, offset: int | None = None) -> None:
        super().__init__(problem if offset is None else f"{problem} at byte {offset}")
        self.offset = offset
