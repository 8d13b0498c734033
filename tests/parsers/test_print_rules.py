"""Tracepoints' print rules."""

import random
import struct

import pytest

from perf_parsers.errors import FormatError
from perf_parsers.tracefs.formats import parse_format
from perf_parsers.tracefs.print_rule import Payload, pieces_of

FORMAT = parse_format(
    "test",
    """name: sample
ID: 1
    field:int ret; offset:0; size:4; signed:1;
    field:unsigned int flags; offset:4; size:4; signed:0;
    field:unsigned long args[2]; offset:8; size:16; signed:0;
    field:char comm[8]; offset:24; size:8; signed:0;
    field:__data_loc char[] name; offset:32; size:4; signed:0;
    field:__u8 peer[8]; offset:36; size:8; signed:0;
""",
)
RAW = struct.pack("<iI2Q8sHH", -2, 0x85, 10, 2**64 - 1, b"sh\0junk", 44, 5)
RAW += bytes([2, 0, 0x1F, 0x90, 10, 0, 0, 7]) + b"eth0\0"
RULES = {
    '"%d %u %#x %04o%%", REC->ret, REC->ret, REC->flags, 8': "-2 4294967294 0x85 0010%",
    "\"%-4s|%3.1s|%*d|%c\", REC->comm, REC->comm, 3, 7, 'k'": "sh  |  s|  7|k",
    '"%s " "%lx %ld", __get_str(name), REC->args[0], (REC)->args[1]': "eth0 a -1",
    '"%hhu %llu", REC->ret, (unsigned long long)(u16)REC->ret': "254 65534",
    '"%d", 1 + 2 * 3 << 1 | (REC->flags & ~0x80) == 5': "15",
    '"%d %d", 010, 7 / (REC->ret + 2)': "8 0",
    '"%s", REC->ret > 0 ? "more" : !REC->ret ? "none" : "less"': "less",
    '"%s", __print_flags(REC->flags, "|", { 1, "A" }, { 2, "B" }, { (1U << 2), "C" })': "A|C|0x80",
    '"%s", __print_symbolic(REC->ret, { UNKNOWN_ENUM, "x" }, { -2, "ENOENT" })': "ENOENT",
    '"%s", __print_symbolic(REC->flags, { 1, "A" }, { -1, ((void *)0) })': "0x85",
    '"%s", __print_symbolic(1, { HRTIMER_MODE_ABS, "ABS" }, { HRTIMER_MODE_REL, "REL" })': "REL",
    '"%pISpc %pI4", REC->peer, REC->peer': "10.0.0.7:8080 2.0.31.144",
    '"%s", __print_hex(REC->peer, 2)': "02 00",
}


def shown(rule):
    """None if the rule cannot be followed."""
    payload = Payload(FORMAT.fields, RAW, "<")
    try:
        texts = [
            each.before
            + (each.shown([[*map(payload.value, each.arguments)]])[0] if each.arguments else "")
            for each in pieces_of(rule) or ()
        ]
    except FormatError:
        return None
    return "".join(texts) if texts else None


@pytest.mark.parametrize(("rule", "text"), RULES.items())
def test_a_rule_is_followed(rule, text):
    assert shown(rule) == text


@pytest.mark.parametrize(
    "rule",
    [
        '"%d %d", REC->ret',
        '"%d", jiffies - REC->ret',
        '"%s", jbd2_dev_to_name(REC->flags)',
        '"%d", ({ int x = 1; x; })',
        '"%d", __import__("os").getpid()',
        '"%d", ' + "(" * 5000 + "1" + ")" * 5000,
        '"%d", ' + "-" * 5000 + "1",
        '"%d", ' + "1+" * 5000 + "1",
    ],
    ids=lambda rule: rule[:30],
)
def test_what_is_more_than_the_payload_tells_is_not_guessed(rule):
    assert shown(rule) is None


def test_a_damaged_rule_gives_some_short_text_or_none():
    rng, followed = random.Random(1), 0
    parts = [
        *'(){}[],?:"%*-<&|9. ',
        "REC->ret",
        "REC->args",
        "%*.*s",
        "%p",
        "1<<99",
        "9" * 20,
        "name",
    ]
    for _ in range(4000):
        rule = rng.choice(list(RULES))
        for _ in range(rng.choice([1, 1, 3])):
            at = rng.randrange(len(rule))
            rule = rule[:at] + rng.choice(parts) + rule[at + rng.randrange(3) :]
        text = shown(rule)
        assert text is None or len(text) < 1000
        followed += text is not None
    assert followed > 400
