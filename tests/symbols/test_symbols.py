import lzma
import os
import re
import struct
import zlib

import pytest

from code_support import (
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
    record,
    sampled,
    sampled_program,
    sampler,
    tool,
)
from perf_parsers.elf.demangle import demangle
from perf_parsers.perf import abi
from perf_tui.present.text import short_symbol
from support import result
from writer import terminated

SYMBOLS = [("first", TEXT, 0x10), ("second", TEXT + 0x20, 0x10)]
BOTH = {"first", "second"}
DIGITS = BUILD_ID.hex()
KERNEL_TEXT, MODULE = 0xFFFF_FFFF_8100_0000, 0xFFFF_FFFF_C000_0000


def recording_of(folder, program, build_id=BUILD_ID, **more):
    addresses = [BASE + TEXT + 4, BASE + TEXT + 0x24]
    return sampled(folder, sampler(program, build_id, **more), addresses, **more)


@pytest.mark.parametrize("order", "<>")
def test_names_come_from_the_recorded_path(tmp_path, order):
    program = put(tmp_path / "app", elf_file(SYMBOLS, order=order))
    assert functions(recording_of(tmp_path, program)) == BOTH


def test_an_address_past_a_sized_symbol_has_no_name(tmp_path):
    writer = sampler(put(tmp_path / "app", elf_file(SYMBOLS)))
    assert functions(sampled(tmp_path, writer, [BASE + TEXT + 0x18])) == set()


def test_a_rebuilt_file_gives_no_names(tmp_path):
    path = recording_of(tmp_path, put(tmp_path / "app", elf_file(SYMBOLS, build_id=b"\xee" * 20)))
    assert functions(path) == set()
    found = binary(path)
    assert (found["status"], found["percent"]) == ("mismatched", 100)
    assert f"eeeeeeeeeeee, not the recorded {DIGITS[:12]}" in found["fix"]


def test_the_cache_stands_in_for_a_rebuilt_file(tmp_path):
    put(tmp_path / "cache/.build-id" / DIGITS[:2] / DIGITS[2:] / "elf", elf_file(SYMBOLS))
    rebuilt = put(tmp_path / "app", elf_file([("wrong", TEXT, 0x100)], build_id=b"\xee" * 20))
    assert functions(recording_of(tmp_path, rebuilt)) == BOTH


def test_symfs_that_lacks_the_file_is_the_complaint(tmp_path):
    local = put(tmp_path / "app", elf_file(SYMBOLS, build_id=b"\xee" * 20))
    (root := tmp_path / "root").mkdir()
    found = binary(recording_of(tmp_path, local), "--symfs", root)
    assert found["status"] == "missing"
    assert found["fix"].startswith(f"There is no {root}{local}.")


def recording_by_inode(folder, program, inode):
    writer = sampler()
    body = writer.pack("iiQQQ8xQ8xII", PID, PID, BASE + TEXT, 0x1000, TEXT, inode, 5, 2)
    writer.side(abi.PERF_RECORD_MMAP2, body + terminated(str(program)), 0, PID, misc=2)
    return sampled(folder, writer, [BASE + TEXT])


def test_without_a_build_id_the_inode_and_the_date_must_agree(tmp_path):
    program = put(tmp_path / "app", elf_file(SYMBOLS))
    assert functions(recording_by_inode(tmp_path, program, program.stat().st_ino + 1)) == set()
    path = recording_by_inode(tmp_path, program, program.stat().st_ino)
    assert functions(path) == {"first"}
    os.utime(program, (0, path.stat().st_mtime + 1))
    assert functions(path) == set()
    assert "has changed since the recording" in binary(path)["fix"]


def test_without_a_build_id_a_given_copy_must_fit_the_map(tmp_path):
    put(tmp_path / "root/opt/app", elf_file(SYMBOLS))
    for length, expected in ((0x1000, {"first"}), (0x3000, set())):
        path = sampled(tmp_path, sampler("/opt/app", b"", length=length), [BASE + TEXT])
        assert functions(path, "--symfs", tmp_path / "root") == expected


def test_a_stripped_file_has_its_exported_names(tmp_path):
    path = recording_of(tmp_path, put(tmp_path / "app", elf_file(SYMBOLS[:1], table=".dynsym")))
    assert (functions(path), binary(path)["status"]) == ({"first"}, "stripped")


@pytest.mark.parametrize(("build_id", "expected"), [(BUILD_ID, BOTH), (b"\xee" * 20, set())])
def test_debug_file_by_build_id(tmp_path, build_id, expected):
    root = tmp_path / "root"
    put(root / "opt/app", elf_file(table=".dynsym"))
    debug = root / f"usr/lib/debug/.build-id/{DIGITS[:2]}/{DIGITS[2:]}.debug"
    put(debug, elf_file(SYMBOLS, build_id=build_id))
    assert functions(recording_of(tmp_path, "/opt/app"), "--symfs", root) == expected


@pytest.mark.parametrize(("error", "expected"), [(0, BOTH), (1, set())])
def test_debuglink_goes_by_its_checksum(tmp_path, error, expected):
    root, debug = tmp_path / "root", elf_file(SYMBOLS, build_id=b"")
    link = {".gnu_debuglink": b"app.dbg\0" + struct.pack("<I", zlib.crc32(debug) ^ error)}
    put(root / "opt/.debug/app.dbg", debug)
    put(root / "opt/app", elf_file(build_id=b"", table=".dynsym", more=link))
    assert functions(recording_of(tmp_path, "/opt/app", b""), "--symfs", root) == expected


def test_minidebuginfo_adds_to_the_exported_names(tmp_path):
    mini = {".gnu_debugdata": lzma.compress(elf_file(SYMBOLS[1:]))}
    program = put(tmp_path / "app", elf_file(SYMBOLS[:1], table=".dynsym", more=mini))
    assert functions(recording_of(tmp_path, program)) == BOTH


CALLER = "#include <stdlib.h>\nint main(int n, char **v) { return atoi(v[0]) + rand() + n; }"


def test_a_debug_file_split_by_objcopy(tmp_path):
    program = build(tmp_path, CALLER, "-g", "-pie", "-fPIE")
    path = sampled_program(tmp_path, program, [extents(program)["main"][0]])
    tool("objcopy", "--only-keep-debug", "--compress-debug-sections", program, tmp_path / "p.dbg")
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={tmp_path}/p.dbg", program)
    assert functions(path) == {"main"}
    assert [line["line"] for line in result("annotate", path)["lines"] if line["samples"]] == [2]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the flags are for x86-64")
@pytest.mark.parametrize("flags", [(), ("-fcf-protection", "-Wl,-z,ibtplt"), ("-Wl,-z,now",)])
def test_plt_stubs_have_the_names_that_objdump_gives(tmp_path, flags):
    program = build(tmp_path, CALLER, "-pie", "-fPIE", *flags)
    stubs = re.findall(r"^(\w+) <(\w+@plt)>:", tool("objdump", "-d", program), re.M)
    assert len(stubs) >= 2
    for digits, name in stubs:
        assert functions(sampled_program(tmp_path, program, [int(digits, 16) + 4])) == {name}


def test_the_vdso_is_this_kernels_only_if_recorded_here(tmp_path):
    writer = sampler()
    writer.mmap(PID, BASE, 0x2000, 0, "[vdso]")
    path = sampled(tmp_path, writer, range(BASE, BASE + 0x2000, 16))
    assert functions(path) == set()
    assert binary(path)["fix"].startswith("It is not this kernel's vdso.")
    writer.features |= {3: writer.text(os.uname().nodename), 4: writer.text(os.uname().release)}
    assert any("clock_gettime" in name for name in functions(writer.save(path)))


def test_a_live_process_lends_its_root(tmp_path, monkeypatch):
    """Making a container takes privileges, so the path is one that only /proc/PID/root has."""
    program, opened = put(tmp_path / "app", elf_file(SYMBOLS)), os.open
    path = recording_of(tmp_path, program, pid=os.getpid())

    def hiding(name, *rest, **options):
        return opened(tmp_path / "absent" if str(name) == str(program) else name, *rest, **options)

    monkeypatch.setattr(os, "open", hiding)
    assert binary(path)["symbols_from"] == f"/proc/{os.getpid()}/root{program}"


def kallsyms_text(slide=0, module=MODULE, size=0x1000):
    lines = [
        (KERNEL_TEXT + slide, "T _text"),
        (KERNEL_TEXT + slide + 0x100, "t __alias_of_schedule"),
        (KERNEL_TEXT + slide + 0x100, "T schedule"),
        (KERNEL_TEXT + slide + 0x180, "d some_data"),
        (KERNEL_TEXT + slide + 0x200, "t idle"),
        (KERNEL_TEXT + slide + size, "T _etext"),
        (module, "t fast_read\t[fast_disk]"),
        (module + 0x80, "t fast_write\t[fast_disk]"),
    ]
    return "".join(f"{address:016x} {rest}\n" for address, rest in lines)


def kernel_recording(folder):
    writer = sampler()
    writer.mmap(-1, KERNEL_TEXT, 0x1000, KERNEL_TEXT, "[kernel.kallsyms]_text")
    writer.mmap(-1, MODULE, 0x1000, 0, "/lib/modules/6.12.0/fast-disk.ko.xz")
    program = writer.pack("QIHH", MODULE + 0x9000, 0x40, 1, 0) + terminated("bpf_prog_ab_filter")
    writer.side(abi.PERF_RECORD_KSYMBOL, program, 0)
    return sampled(folder, writer, [KERNEL_TEXT + 0x190, MODULE + 0x90, MODULE + 0x9010], misc=1)


@pytest.mark.parametrize(
    "text",
    [
        kallsyms_text(),
        kallsyms_text(slide=0x1E00_0000, module=MODULE + 0x7_3000),
        kallsyms_text(slide=-0x20_0000, module=MODULE - 0x5000),
        "\ufeff" + kallsyms_text().replace("\n", " \r\n\r\n").replace(" ", "  ").rstrip(),
    ],
    ids=["same boot", "moved up", "moved down", "saved by an editor"],
)
def test_kernel_module_and_bpf_names(tmp_path, text):
    found = functions(kernel_recording(tmp_path), "--kallsyms", put(tmp_path / "kallsyms", text))
    assert found == {"schedule", "fast_write", "bpf_prog_ab_filter"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (kallsyms_text(size=0x2000), "another build"),
        (re.sub(r"(?m)^\w+", "0" * 16, kallsyms_text()), "only root"),
    ],
    ids=["another build", "hidden addresses"],
)
def test_an_unusable_kallsyms_gives_no_names(tmp_path, text, complaint):
    arguments = kernel_recording(tmp_path), "--kallsyms", put(tmp_path / "kallsyms", text)
    assert functions(*arguments) == {"bpf_prog_ab_filter"}
    assert any(complaint in hint for hint in result("report", *arguments)["hints"])


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_later_line_of_a_jit_map_replaces_an_earlier(tmp_path, newline):
    lines = f"{BASE:x} 100 old\n0x{BASE + 0x80:x} 0x20 JS:*new one a.js:1\n{BASE + 0x200:x} 8 b"
    put(tmp_path / f"root/tmp/perf-{PID}.map", lines.replace("\n", newline))
    writer = sampler()
    writer.mmap(PID, BASE, 0x1000, 0, "//anon")
    path = sampled(tmp_path, writer, [BASE, BASE + 0x90, BASE + 0x200])
    assert functions(path, "--symfs", tmp_path / "root") == {"new one (a.js:1)", "b"}
    assert "--perf-basic-prof" in binary(path)["fix"]


def test_node_functions_have_names(tmp_path):
    script = (
        "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }; fib(34);"
        "require('fs').writeFileSync('pid', `${process.pid}`)"
    )
    tool("node", "--version")
    path = record(tmp_path, "-N", "-B", "node", "--perf-basic-prof", "-e", script)
    try:
        assert any("fib" in name for name in functions(path))
    finally:
        os.unlink(f"/tmp/perf-{(tmp_path / 'pid').read_text()}.map")


@pytest.mark.parametrize(
    ("mangled", "plain"),
    [
        ("_ZN4shop5Store3putEi", "shop::Store::put(int)"),
        ("__dl__ZN4shop3putEv", "shop::put()"),
        ("_ZN4shop3putEv@plt", "shop::put()@plt"),
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.1234", "core::fmt::write"),
        (
            "_ZN42_$LT$shop..Cart$u20$as$u20$core..Clone$GT$5clone17h0123456789abcdefE",
            "<shop::Cart as core::Clone>::clone",
        ),
        ("_RNvCs1234_4shop3put", "shop::put"),
        ("_Znonsense", "_Znonsense"),
        ("_Z\0\ufffd", "_Z\0\ufffd"),
        ("main", "main"),
    ],
)
def test_demangling(mangled, plain):
    assert demangle(mangled) == plain


def test_a_name_that_doubles_at_each_step_stays_mangled():
    def nested(steps):
        return "_Z1f1AIiiE" + "".join(f"S_IS{step}_S{step}_E" for step in steps)

    assert demangle(nested("0")) == "f(A<int, int>, A<A<int, int>, A<int, int>>)"
    assert demangle(huge := nested("0123456789ABCDEFGHIJKLM")) == huge


@pytest.mark.parametrize(
    ("name", "cells", "short"),
    [
        ("shop::Store::put(int)", 40, "shop::Store::put(int)"),
        ("shop::Box<int>::get(int, long) const", 20, "shop::Box<int>::get"),
        ("void std::vector<int, std::allocator<int>>::grow<int>(int&)", 20, "std::vector::grow"),
        ("a::b<c<(anonymous namespace)::Thing>>::run(f(g))", 12, "a::b::run"),
        ("std::less<std::string>::operator()(int, int) const", 22, "std::less::operator()"),
        ("shop::Log<int>::operator<<(char const*)", 22, "shop::Log::operator<<"),
        ("shop::Pool::operator new(unsigned long)", 20, "…Pool::operator new"),
        ("<shop::Cart<T> as core::ops::Add<U>>::add", 20, "shop::Cart::add"),
        ("core::ptr::drop_in_place::<fn() -> u8>", 25, "core::ptr::drop_in_place"),
        ("one::two::three::four", 12, "…three::four"),
        ("a_plain_and_long_name", 8, "a_plain…"),
    ],
)
def test_short_names(name, cells, short):
    assert short_symbol(name, cells) == short


def test_forked_workers_share_only_the_names_that_files_give(tmp_path):
    program = put(tmp_path / "app", elf_file([("serve", TEXT, 0x100)]))
    writer, generated = sampler(program), 0x7000_0000
    for pid in (PID + 1, PID + 2):
        writer.fork(10, PID, pid)
    writer.mmap(PID, generated, 0x1000, 0, "//anon", time=20)
    for pid in (PID + 3, PID + 4):
        writer.fork(30, PID, pid)
        writer.sample(0, 1000, pid, ip=generated, misc=2)
    for pid in range(PID + 1, PID + 5):
        writer.sample(0, 2000, pid, ip=BASE + TEXT, misc=2)
    rows = result("report", writer.save(tmp_path / "perf.data"))["rows"]
    assert sorted((row["dso"], row["samples"]) for row in rows) == [
        (f"[JIT] tid {PID + 3}", 1),
        (f"[JIT] tid {PID + 4}", 1),
        ("app", 4),
    ]
