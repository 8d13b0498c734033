"""Names from jitdumps, moved text, the recording itself, debug files and the kernel's files."""

import gzip
import os
import struct
import threading
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import accumulate

import pytest

from code_support import (
    ADDRESS,
    BASE,
    BUILD_ID,
    PID,
    TEXT,
    binary,
    build,
    elf_file,
    extents,
    functions,
    own_cache,  # noqa: F401
    put,
    sampled,
    sampler,
    tool,
    user_frames,
)
from perf_parsers.perf import abi
from support import result, run
from symbols.test_unwind import LEAF, MIDDLE, START, SYMBOLS, WHOLE
from ui.test_terminal import TUI, terminal  # noqa: F401
from writer import KERNEL, MS, USER

HUGE = 2 << 20
USE_CLOCKID = 25
SPINNER = """
volatile long total;
__attribute__((noinline)) void spin(long rounds) {
    while (rounds--) total += rounds;
}
int main(int count, char **words) { spin(count); }
"""


def names(path, *arguments):
    return [[frame.name for frame in stack] for stack in user_frames(path, *arguments)]


def code_load(time, start, size, index, name):
    body = struct.pack("<8x4Q", start, start, size, index) + name.encode() + bytes(1 + size)
    return struct.pack("<IIQ", 0, 16 + len(body), time) + body


def code_move(time, start, size, index):
    return struct.pack("<IIQ24x3Q", 1, 64, time, start, size, index)


def jitdump(*records):
    return struct.pack("<4sII28x", b"DTiJ", 1, 40) + b"".join(records)


REUSED = jitdump(
    code_load(1 * MS, BASE, 64, 1, "first"),
    code_move(10 * MS, BASE + 256, 64, 1),
    code_load(20 * MS, BASE + 16, 16, 2, "second"),
)


def jitted(folder, dump=REUSED, is_monotonic=True):
    writer = sampler(flags=[USE_CLOCKID] * is_monotonic)
    name, attr, *rest = writer.events[0]
    writer.events[0] = (name, attr[:92] + struct.pack("<i", 1) + attr[96:], *rest)
    writer.mmap(PID, BASE - 0x1000, 0x1000, 0, str(put(folder / f"jit-{PID}.dump", dump)), time=1)
    writer.mmap(PID, BASE, 0x1000, 0, "//anon", time=2)
    for time, offset in ((5, 20), (15, 260), (25, 20), (26, 2000)):
        writer.sample(0, time * MS, PID, ip=BASE + offset)
    return writer.save(folder / "perf.data")


BY_TIME = [["first"], ["first"], ["second"], [f"{BASE + 2000:#018x}"]]


def test_a_jitdump_names_code_by_time_and_so_does_its_pack(tmp_path):
    path = jitted(tmp_path)
    assert names(path) == BY_TIME
    assert {row["symbol"]: row["samples"] for row in result("report", path)["rows"]}["first"] == 2
    result("pack", path)
    (tmp_path / f"jit-{PID}.dump").unlink()
    assert names(path) == BY_TIME


def test_a_jitdump_on_another_clock_says_so(tmp_path):
    assert "-k mono" in binary(jitted(tmp_path, is_monotonic=False))["fix"]


@pytest.mark.parametrize(("tail", "fix"), [(b"\0" * 4 + b"\xff" * 12, ""), (bytes(16), "damaged")])
def test_a_jitdump_keeps_what_comes_before_a_cut_or_damage(tmp_path, tail, fix):
    path = jitted(tmp_path, REUSED + tail)
    assert names(path) == BY_TIME
    assert fix in (binary(path)["fix"] or "")


def test_a_perf_map_names_code_in_a_memfd(tmp_path):
    put(tmp_path / f"tmp/perf-{PID}.map", f"{BASE:x} 100 Calc::Sum\n")
    writer = sampler()
    writer.mmap(PID, BASE, 0x1000, 0x5000, "/memfd:doublemapper (deleted)")
    assert functions(sampled(tmp_path, writer, [BASE + 8]), "--symfs", tmp_path) == {"Calc::Sum"}


def test_dotnets_map_names_its_precompiled_assemblies(tmp_path):
    put(tmp_path / f"tmp/perf-{PID}.map", f"{BASE:x} 100 void [shop] Calc::Sum()[PreJIT]\n")
    writer = sampler("/opt/dotnet/libcoreclr.so")
    writer.mmap(PID, BASE, 0x1000, 0x5000, "/srv/shop.dll")
    assert functions(sampled(tmp_path, writer, [BASE + 8]), "--symfs", tmp_path) == {"Calc::Sum()"}


@pytest.mark.parametrize("has_execed", [True, False])
def test_the_runtime_is_not_the_one_that_started_or_hosts_it(tmp_path, has_execed):
    first, then = (
        ("/usr/bin/java", "/usr/bin/node") if has_execed else ("/bin/python3", "/libnode.so")
    )
    writer = sampler(first)
    if has_execed:
        writer.comm(PID, "node", 500, is_exec=True)
    writer.mmap(PID, BASE + HUGE, 0x1000, 0, then, 600)
    writer.mmap(PID, BASE, 0x1000, 0, "//anon", 600)
    assert "It is node" in binary(sampled(tmp_path, writer, [BASE + 8]))["fix"]


def test_a_missing_map_has_the_advice_for_its_runtime(tmp_path):
    writer = sampler("/opt/dotnet/libcoreclr.so")
    writer.mmap(PID, BASE, 0x1000, 0, "//anon")
    assert "DOTNET_PerfMapEnabled" in binary(sampled(tmp_path, writer, [BASE + 8]))["fix"]


@pytest.mark.parametrize(
    ("maps", "found"),
    [
        ([(0, 3 * HUGE, True), (0, 3 * HUGE, False)], {"leaf"}),
        ([(0, 3 * HUGE, True), (HUGE, HUGE, False), (HUGE, HUGE, False)], {"leaf"}),
        ([(0, HUGE, True), (HUGE, HUGE, False), (2 * HUGE, HUGE, True)], {"leaf"}),
        ([(0, 3 * HUGE, True), (HUGE + TEXT, 0x1000, False)], set()),
    ],
    ids=["whole", "huge-pages", "before-attaching", "a-jit-after-dlclose"],
)
def test_text_that_was_moved_keeps_its_names(tmp_path, maps, found):
    data = bytearray(elf_file(SYMBOLS))
    data[72:80] = struct.pack("<Q", HUGE + TEXT)  # the code's offset in the file
    program, writer = put(tmp_path / "app", bytes(data)), sampler()
    for time, (at, length, is_file) in enumerate(maps):
        path, build_id = (str(program), BUILD_ID) if is_file else ("//anon", b"")
        writer.mmap(PID, BASE + at, length, at, path, time, build_id)
    assert functions(sampled(tmp_path, writer, [BASE + HUGE + LEAF])) == found


def test_a_binary_whose_samples_got_no_names_is_not_resolved(tmp_path):
    writer = sampler(put(tmp_path / "app", elf_file(SYMBOLS)))
    assert binary(sampled(tmp_path, writer, [BASE + TEXT + 0x800]))["status"] == "unnamed"


def test_lbr_calls_replace_the_user_chain(tmp_path):
    program = put(tmp_path / "app", elf_file(SYMBOLS))
    options = abi.PERF_SAMPLE_BRANCH_CALL_STACK
    writer = sampler(program, fields=abi.PERF_SAMPLE_BRANCH_STACK, branches=options)
    calls = struct.pack("<7Q", 2, BASE + MIDDLE, BASE + LEAF, 0, BASE + START, BASE + MIDDLE, 0)
    inside, kernel = BASE + LEAF + 8, 0xFFFF_FFFF_8100_0000
    writer.sample(0, 1, PID, ip=inside, chain=[USER, inside, 0xBAD], rest=calls)
    writer.sample(0, 2, PID, ip=kernel, chain=[KERNEL, kernel], rest=calls, misc=1)
    writer.sample(0, 3, PID, ip=inside, chain=[USER, inside, BASE + START + 4], rest=bytes(8))
    assert names(writer.save(tmp_path / "perf.data")) == [WHOLE, WHOLE, ["leaf", "start"]]


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def message(*fields):
    return b"".join(
        varint(8 * n) + varint(v) if isinstance(v, int) else varint(8 * n + 2) + varint(len(v)) + v
        for n, v in fields
    )


_OLDEST = b"/data/app\0" + struct.pack("<IQIQI", 2, ADDRESS, 1, ADDRESS + 16, 8) + b"wanted\0"
_SYMBOL = message((1, ADDRESS + 16), (2, 8), (3, b"wanted"))
_FILE = message((1, b"/data/app"), (2, 2), (3, ADDRESS), (4, _SYMBOL), (6, message((1, TEXT + 32))))
SIMPLEPERF_ENTRIES = [
    (128, _OLDEST, 16),
    (128, _OLDEST + struct.pack("<Q", TEXT + 32), 48),
    (132, _FILE, 48),
]


@pytest.mark.parametrize(
    ("feature", "entry", "offset"), SIMPLEPERF_ENTRIES, ids=["oldest", "with-offset", "protobuf"]
)
def test_simpleperf_carries_its_own_names(tmp_path, feature, entry, offset):
    writer = sampler("/data/app")
    writer.features[feature] = struct.pack("<I", len(entry)) + entry
    assert functions(sampled(tmp_path, writer, [BASE + TEXT + offset])) == {"wanted"}


def go_function_table():
    """As Go 1.20 lays it out. One function of 32 bytes has lines 7 and 9, in halves."""
    parts = [
        b"main.work\0",
        bytes(4),  # its unit's one file
        b"/src/work.go\0",
        b"\0" + b"\x02\x20\0" + b"\x10\x10\x04\x10\0",  # a 0 throughout; the lines
        struct.pack("<3I", 0, 12, 32) + struct.pack("<II8x3I4xI", 0, 0, 1, 1, 4, 0),
    ]
    starts = accumulate(map(len, parts[:-1]), initial=72)
    header = struct.pack("<IHBB8Q", 0xFFFFFFF1, 0, 1, 8, 1, 1, ADDRESS + TEXT, *starts)
    return header + b"".join(parts)


def test_gos_table_gives_names_and_lines(tmp_path):
    program = put(tmp_path / "app", elf_file(more={".gopclntab": go_function_table()}))
    path = sampled(tmp_path, sampler(program), [BASE + TEXT + at for at in (2, 16, 30)])
    assert functions(path) == {"main.work"}
    lines = result("annotate", path)["lines"]
    assert [(line["line"], line["samples"]) for line in lines] == [(7, 1), (9, 2)]


def build_id_of(path):
    return bytes.fromhex(tool("readelf", "-n", path).partition("Build ID:")[2].split()[0])


@pytest.fixture
def stripped(tmp_path, monkeypatch):
    """A recording of a stripped program, its build id, and its debug file's bytes."""
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "fetched"))
    monkeypatch.setenv("no_proxy", "*")
    program = build(tmp_path, SPINNER, "-g", "-pie", "-Wl,-z,separate-code,-z,max-page-size=4096")
    offset, build_id = extents(program)["spin"].start, build_id_of(program)
    tool("objcopy", "--only-keep-debug", program, tmp_path / "debug")
    tool("strip", program)
    path = sampled(tmp_path, sampler(program, build_id), [BASE + offset])
    return path, build_id.hex(), (tmp_path / "debug").read_bytes()


@contextmanager
def server(monkeypatch, files, delay=None, before_last_byte=None):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):  # noqa: N802
            asked.append(self.path)
            if delay:
                delay.wait()
            with suppress(OSError):
                self.send_response(200 if self.path in files else 404)
                self.send_header("Content-Length", str(len(files.get(self.path, b""))))
                self.end_headers()
                self.wfile.write(files.get(self.path, b"")[:-1])
                if before_last_byte and self.path in files:
                    before_last_byte.wait(30)
                self.wfile.write(files.get(self.path, b"")[-1:])

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{http.server_port}/")
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield asked
        if delay:
            delay.set()
        http.shutdown()


def test_debuginfod_is_asked_only_on_request_and_only_once(stripped, monkeypatch):
    path, digits, debug = stripped
    with server(monkeypatch, {f"/buildid/{digits}/debuginfo": debug}) as asked:
        assert (functions(path), asked) == (set(), [])
        assert "Fetching the debuginfo of program" in run("report", path, "--debuginfod").err
        assert functions(path) == functions(path, "--debuginfod") == {"spin"}
        assert len(asked) == 1


def test_the_browser_shows_a_download_while_it_lasts(stripped, terminal, monkeypatch):  # noqa: F811
    (path, digits, debug), rest = stripped, threading.Event()
    with server(monkeypatch, {f"/buildid/{digits}/debuginfo": debug}, before_last_byte=rest):
        terminal.type(f"DEBUGINFOD_URLS={os.environ['DEBUGINFOD_URLS']} {TUI} {path} --debuginfod")
        terminal.see("Fetching the debuginfo of program")
        rest.set()
        terminal.see("(?s) spin .*Fetched the debuginfo of program")


def test_a_file_of_another_build_is_not_kept(stripped, monkeypatch, tmp_path):
    path, digits, _ = stripped
    with server(monkeypatch, {f"/buildid/{digits}/debuginfo": elf_file(SYMBOLS)}):
        assert "another build id" in run("report", path, "--debuginfod").err
    assert not list((tmp_path / "fetched" / digits).iterdir())


def test_a_silent_server_is_given_up(stripped, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "1")
    (stripped[0].parent / "program").unlink()
    with server(monkeypatch, {}, threading.Event()) as asked:
        outcome = run("report", stripped[0], "--debuginfod")
    assert (outcome.status, len(asked)) == (0, 1)
    assert "timed out" in outcome.err


@pytest.mark.parametrize(
    ("settings", "timeout"),
    [({}, 90), ({"TIMEOUT": "7"}, 7), ({"TIMEOUT": "0"}, None), ({"TIMEOUT": "-1"}, None)],
)
def test_debuginfods_variables_mean_what_they_do_in_elfutils(
    stripped, monkeypatch, settings, timeout
):
    (path, digits, debug), timeouts = stripped, []

    def urlopen(url, timeout, real=urllib.request.urlopen):
        timeouts.append(timeout)
        return real(url, timeout=timeout)

    monkeypatch.setattr(urllib.request, "urlopen", urlopen)
    monkeypatch.delenv("DEBUGINFOD_TIMEOUT", raising=False)
    for name, value in (settings | {"MAXTIME": "0", "MAXSIZE": "0"}).items():
        monkeypatch.setenv(f"DEBUGINFOD_{name}", value)
    with server(monkeypatch, {f"/buildid/{digits}/debuginfo": debug}):
        assert functions(path, "--debuginfod") == {"spin"} and timeouts == [timeout]


def test_debuginfod_needs_a_server(stripped, monkeypatch):
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    assert "DEBUGINFOD_URLS" in run("report", stripped[0], "--debuginfod").err


def test_a_debug_file_stands_in_for_its_program(stripped, tmp_path):
    path, digits, debug = stripped
    put(tmp_path / "fetched" / digits / "debuginfo", debug)
    (tmp_path / "program").unlink()
    assert functions(path) == {"spin"}
    assert [line["line"] for line in result("annotate", path)["lines"] if line["samples"]] == [4]


IMAGE = 0xFFFF_FFFF_9A00_0000


def kernel_recording(folder, build_id, address, *modules):
    writer = sampler()
    writer.mmap(-1, IMAGE, 0x10000, IMAGE, "[kernel.kallsyms]_text", build_id=build_id)
    for start, path, own_id in modules:
        writer.mmap(-1, start, 0x1000, 0, path, build_id=own_id)
    return sampled(folder, writer, [address], misc=1)


def test_a_kcore_folder_has_its_own_kallsyms(tmp_path):
    put(tmp_path / "rec/kcore_dir/kallsyms", f"{IMAGE:x} T _text\n{IMAGE + 64:x} T busy\n")
    kernel_recording(tmp_path, BUILD_ID, IMAGE + 70).rename(tmp_path / "rec/data")
    assert functions(tmp_path / "rec") == {"busy"}


def test_vmlinux_gives_names_and_lines_wherever_the_kernel_lay(tmp_path):
    image = build(tmp_path, SPINNER + "void _text(void) {}", "-g", "-O0")
    found = extents(image)
    path = kernel_recording(
        tmp_path, build_id_of(image), IMAGE + found["spin"].start - found["_text"].start
    )
    assert functions(path, "--vmlinux", image) == {"spin"}
    lines = result("annotate", path, "--vmlinux", image)["lines"]
    assert ["void spin" in line["source"] for line in lines if line["samples"]] == [True]

    other = kernel_recording(tmp_path, BUILD_ID, IMAGE + found["spin"].start - found["_text"].start)
    assert not functions(other, "--vmlinux", image)
    assert "another build" in run("report", other, "--vmlinux", image).err


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_modules_file_gives_names_and_lines(tmp_path, suffix):
    source = 'void first(void) {}\n__attribute__((section(".text.later"), aligned(256)))\n'
    module = build(
        tmp_path, source + "int second(int n) { return n + 1; }\n", "-g", "-r", "-nostdlib"
    )
    name, start = f"/lib/modules/9/kernel/fast-disk.ko{suffix}", 0xFFFF_FFFF_C000_0000
    put(tmp_path / f"root{name}", (gzip.compress if suffix else bytes)(module.read_bytes()))
    path = kernel_recording(tmp_path, BUILD_ID, start + 256, (start, name, build_id_of(module)))
    assert functions(path, "--symfs", tmp_path / "root") == {"second"}
    lines = result("annotate", path, "--symfs", tmp_path / "root")["lines"]
    assert [line["line"] for line in lines if line["samples"]] == [3]
