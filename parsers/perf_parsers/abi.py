"""Numbers from the kernel's perf_event.h and perf's own event.h."""


class Record:
    MMAP = 1
    LOST = 2
    COMM = 3
    EXIT = 4
    THROTTLE = 5
    UNTHROTTLE = 6
    FORK = 7
    SAMPLE = 9
    MMAP2 = 10
    AUX = 11
    ITRACE_START = 12
    LOST_SAMPLES = 13
    SWITCH = 14
    SWITCH_CPU_WIDE = 15
    NAMESPACES = 16
    KSYMBOL = 17
    BPF_EVENT = 18
    CGROUP = 19
    CALLCHAIN_DEFERRED = 22
    LAST_KERNEL = 22
    ATTR = 64
    EVENT_TYPE = 65
    TRACING_DATA = 66
    BUILD_ID = 67
    FINISHED_ROUND = 68
    ID_INDEX = 69
    AUXTRACE_INFO = 70
    AUXTRACE = 71
    THREAD_MAP = 73
    CPU_MAP = 74
    STAT = 76
    EVENT_UPDATE = 78
    TIME_CONV = 79
    FEATURE = 80
    COMPRESSED = 81
    FINISHED_INIT = 82
    COMPRESSED2 = 83
    LAST_PERF = 86
    SIMPLEPERF = range(32769, 32832)
    SIMPLEPERF_TRACING_DATA = 32777


class Misc:
    """Bits 13 to 15 mean something else in each record type."""

    CPUMODE = 7
    KERNEL = 1
    USER = 2
    SWITCH_OUT = COMM_EXEC = MMAP_DATA = FORK_SYNTHESIZED = 1 << 13
    SWITCH_FLAG = MMAP_BUILD_ID = 1 << 14
    BUILD_ID_SIZE = LOST_BY_FILTER = 1 << 15


class Sample:
    IP = 1 << 0
    TID = 1 << 1
    TIME = 1 << 2
    ADDR = 1 << 3
    READ = 1 << 4
    CALLCHAIN = 1 << 5
    ID = 1 << 6
    CPU = 1 << 7
    PERIOD = 1 << 8
    STREAM_ID = 1 << 9
    RAW = 1 << 10
    BRANCH_STACK = 1 << 11
    REGS_USER = 1 << 12
    STACK_USER = 1 << 13
    WEIGHT = 1 << 14
    DATA_SRC = 1 << 15
    IDENTIFIER = 1 << 16
    TRANSACTION = 1 << 17
    REGS_INTR = 1 << 18
    PHYS_ADDR = 1 << 19
    AUX = 1 << 20
    CGROUP = 1 << 21
    DATA_PAGE_SIZE = 1 << 22
    CODE_PAGE_SIZE = 1 << 23
    WEIGHT_STRUCT = 1 << 24
    KNOWN = (1 << 25) - 1


class Read:
    TIME_ENABLED = 1
    TIME_RUNNING = 2
    ID = 4
    GROUP = 8
    LOST = 16


class Branch:
    HW_INDEX = 1 << 17
    COUNTERS = 1 << 19


class EventType:
    HARDWARE = 0
    SOFTWARE = 1
    TRACEPOINT = 2
    CACHE = 3
    RAW = 4
    BREAKPOINT = 5


class Software:
    CPU_CLOCK = 0
    TASK_CLOCK = 1
    CONTEXT_SWITCHES = 3
    DUMMY = 9
    BPF_OUTPUT = 10
