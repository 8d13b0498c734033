"""Protobuf's wire format, as far as writing a trace needs it."""

from perf_parsers.native import ALL_BITS

_VARINT, _BYTES = 0, 2


def _varint(value: int) -> bytes:
    digits = bytearray()
    while value > 0x7F:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    digits.append(value)
    return bytes(digits)


def field(number: int, value: int | str | bytes) -> bytes:
    """A message is its fields, joined."""
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value & ALL_BITS)
    raw = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | _BYTES) + _varint(len(raw)) + raw


class Message:
    """A type of message, by its fields' numbers. Calling it makes one; a list is repeated."""

    def __init__(self, **numbers: int) -> None:
        self.numbers = numbers

    def __call__(self, **values: int | str | bytes | list[int] | list[bytes] | None) -> bytes:
        return b"".join(
            field(self.numbers[name], each)
            for name, value in values.items()
            if value is not None
            for each in (value if isinstance(value, list) else [value])
        )
