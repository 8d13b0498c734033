"""What the skimmer has learned of the samples that have one id."""

from perf_parsers.native.structs import Int8, Int16, Int32, Int64, Struct, laid_out


@laid_out
class Usual(Struct):
    id: Int64
    event: Int32
    registers_size: Int32  # of the values, or -1 if the samples have no user registers
    payload_size: Int64
    kind: Int16
    is_read: Int16  # else they are only counted
    has_wishes: Int16
    has_chain: Int8
    has_cgroup: Int8
