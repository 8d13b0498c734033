"""More incidents for the shared runner, with mechanisms that its own catalogue lacks.

Usage: python ../shared/incidents/run.py --tool .venv/bin/perf-tui --catalogue THIS_FILE
"""

from pathlib import Path

from stage import Truth


def _build(stage):
    return stage.build(Path(__file__).resolve().with_name("scenes.c"), frame_pointers=False)


def udp_over_veth(stage):
    """Both ends are in namespaces of their own, which vanish with the command."""
    stage.need("ip", "unshare", "nsenter")
    scene = _build(stage)
    (stage.folder / "stage.sh").write_text(f"""
        unshare -n sleep 30 & far=$!
        until [ "$(readlink /proc/$far/ns/net)" != "$(readlink /proc/$$/ns/net)" ]; do :; done
        inside="nsenter -n -t $far"
        ip link add near type veth peer name far netns $far || exit 77
        ip address add 10.213.0.1/24 dev near; ip link set near up
        $inside ip address add 10.213.0.2/24 dev far; $inside ip link set far up
        $inside {scene} gateway & gateway=$!
        sleep 0.3; {scene} udp-client; kill $far $gateway
    """)
    return Truth("unshare -n bash stage.sh", "thumbnailer", "busy", "image-worker", "resize_image")


def freezer(stage):
    group = stage.cgroup("freezer", {}, {}).parent
    return Truth(f"{_build(stage)} freezer {group}", "tenant", "stopped", "checkpointer")


def deadline_overrun(stage):
    command = f"{_build(stage)} deadline-overrun"
    return Truth(command, "planner", "throttled", "planner", says="deadline")


def inheritance(stage):
    command = f"{_build(stage)} inheritance"
    return Truth(command, "servo", "busy", "telemetry", "dump_state", says="inheritance")


def slow_child(stage):
    return Truth(f"{_build(stage)} slow-child", "dispatcher", "asleep", "hook", "resolve_name")


def polled_lock(stage):
    """No wake-up ever links the victim to the holder."""
    return Truth(f"{_build(stage)} polled-lock", "searcher", "busy", "merger", "merge_segments")


def many_queries(stage):
    return Truth(f"{_build(stage)} many-queries", "web", "busy", "database", "run_query")


def saturated_redis(stage):
    """The machine switches tens of thousands of times a second."""
    client = stage.redis()
    stage.run(f"{client} debug populate 1500000")
    load = f"timeout 3 redis-benchmark {client.removeprefix('redis-cli')} -n 9999999 -c 4 -q -t get"
    slow = f"echo stall_ms=$(( $({client} slowlog get 1 | sed -n 3p) / 1000 ))"
    command = f"{load} >/dev/null & sleep 1.2; {client} keys '*none*'; wait; {slow}"
    return Truth(command, "redis-benchmark", "busy", "redis-server", "keysCommand")


def calm_batches(stage):
    return Truth(f"{_build(stage)} batches", "producer,consumer", None)
