"""The messages and fields of perfetto_trace.proto that are written, under their names there."""

from perf_tui.export.protobuf import Message

Trace = Message(packet=1)
TracePacket = Message(
    **{"ftrace_events": 1, "process_tree": 2, "timestamp": 8, "trusted_packet_sequence_id": 10},
    **{"track_event": 11, "interned_data": 12, "sequence_flags": 13, "track_descriptor": 60},
    perf_sample=66,
)
SEQ_INCREMENTAL_STATE_CLEARED = 1

ProcessTree = Message(processes=1, threads=2)
Process = Message(pid=1, ppid=2, cmdline=3)
Thread = Message(tid=1, name=2, tgid=3)

FtraceEventBundle = Message(cpu=1, event=2)
FtraceEvent = Message(timestamp=1, pid=2, sched_switch=4, sched_waking=20)
SchedSwitchFtraceEvent = Message(
    prev_comm=1, prev_pid=2, prev_prio=3, prev_state=4, next_comm=5, next_pid=6, next_prio=7
)
SchedWakingFtraceEvent = Message(comm=1, pid=2, prio=3, target_cpu=5)

TrackDescriptor = Message(uuid=1, name=2, thread=4, parent_uuid=5)
ThreadDescriptor = Message(pid=1, tid=2, thread_name=5)
TrackEvent = Message(debug_annotations=4, type=9, track_uuid=11, categories=22, name=23)
TYPE_SLICE_BEGIN, TYPE_SLICE_END = 1, 2
DebugAnnotation = Message(int_value=4, string_value=6, name=10, string_value_iid=17)

PerfSample = Message(cpu=1, pid=2, tid=3, callstack_iid=4, cpu_mode=5)
MODE_KERNEL, MODE_USER = 1, 2
InternedData = Message(
    **{"function_names": 5, "frames": 6, "callstacks": 7, "build_ids": 16, "mapping_paths": 17},
    **{"mappings": 19, "debug_annotation_string_values": 29},
)
InternedString = Message(iid=1, str=2)
Mapping = Message(iid=1, build_id=2, path_string_ids=7)
Frame = Message(iid=1, function_name_id=2, mapping_id=3, rel_pc=4)
Callstack = Message(iid=1, frame_ids=2)
