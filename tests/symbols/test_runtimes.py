"""Real programs in Go, Java, JavaScript and Python, recorded here."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from code_support import binary, functions, own_cache, tool, user_frames  # noqa: F401
from code_support import record as perf_record
from perf_tui.recorder.runtime_names import (
    advice_for_command,
    advice_for_processes,
    naming_environment,
)
from perf_tui.symbols.binary import Binary
from perf_tui.symbols.languages import Layer, in_language
from recorder.test_record import record, refusal
from support import result

PROGRAMS = Path(__file__).with_name("programs")


def recorded(folder, *arguments):
    if refusal():
        pytest.skip(refusal())
    done = record(folder, "--no-tui", "--runtime-names", *arguments)
    assert done.returncode == 0, done.stderr
    return folder / "perf.data"


def assert_blamed(path, comm, function):
    rows = result("report", path, "--comm", comm, "--no-offcpu")["rows"]
    assert max(rows, key=lambda row: row["samples"])["symbol"] == function
    finding = result("diagnose", path, "--comm", comm)["findings"][0]
    assert f"busy in {function}" in finding["verdict"]


def go_program(folder, *flags):
    environment = os.environ | {"GOCACHE": str(folder.parent / "go"), "GOTOOLCHAIN": "local"}
    tool(
        "go", "build", *flags, "-o", "reports", PROGRAMS / "reports.go", cwd=folder, env=environment
    )
    return folder / "reports"


def java_command(folder):
    tool("javac", "-d", folder, PROGRAMS / "Reports.java")
    if int(re.search(r"\d+", tool("java", "--version"))[0]) < 17:
        pytest.skip("needs Java 17")
    return ["java", "-cp", str(folder), "Reports"]


def python_with_trampolines():
    versions = (
        Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser().glob("versions/*/bin/python3")
    )
    asks = "import sys; sys.activate_stack_trampoline('perf'); print(sys.executable)"
    for name in ["python3", *(f"python3.{minor}" for minor in range(12, 16)), *sorted(versions)]:
        if shutil.which(name):
            done = subprocess.run([name, "-c", asks], capture_output=True, text=True)
            if done.returncode == 0:
                return done.stdout.strip()
    pytest.skip("needs Python 3.12")


@pytest.mark.parametrize(
    "flags",
    [["-ldflags=-s -w"], ["-buildmode=pie", "-ldflags=-s -w -linkmode=external"]],
    ids=["static", "by-the-system-linker"],
)
def test_a_stripped_go_program_has_names_and_lines(tmp_path, flags):
    path = recorded(tmp_path, "--", go_program(tmp_path, *flags))
    assert_blamed(path, "reports", "main.buildReport")
    verdicts = [
        each["verdict"] for each in result("diagnose", path, "--comm", "reports")["findings"]
    ]
    assert not [each for each in verdicts if "times in a row" in each]
    lines = result("annotate", path, "main.buildReport")["lines"]
    assert "row" in max(lines, key=lambda line: line["samples"])["source"]


def test_a_go_leaf_with_no_frame_keeps_its_caller(tmp_path):
    path = perf_record(
        tmp_path, "-F", 9999, "--call-graph", "dwarf,1024", go_program(tmp_path, "-ldflags=-s")
    )
    stacks = {tuple(frame.name for frame in stack) for stack in user_frames(path) if stack}
    assert {stack for stack in stacks if stack[0] == "main.mix"} == {
        ("main.mix", "main.buildReport", "main.main", "runtime.main", "runtime.goexit")
    }


def test_java_that_we_start(tmp_path):
    path = recorded(tmp_path, "--", *java_command(tmp_path))
    assert_blamed(path, "java", "void Reports.buildReport(long)")


def test_a_running_jvm_is_asked_for_its_names(tmp_path):
    with subprocess.Popen([*java_command(tmp_path), "again"], stdout=subprocess.PIPE) as java:
        try:
            java.stdout.readline()
            assert "--runtime-names" in advice_for_processes([java.pid], asks_jvms=False)[0]
            path = recorded(tmp_path, "-p", str(java.pid), "--duration", "3s")
        finally:
            java.kill()
    assert "void Reports.buildReport(long)" in functions(path, "--pid", java.pid)


def test_node(tmp_path):
    tool("node", "--version")
    path = recorded(tmp_path, "--", "node", PROGRAMS / "reports.js")
    rows = result("report", path, "--no-offcpu")["rows"]
    comm = next(row["comm"] for row in rows if "reports.js" in row["symbol"])
    assert_blamed(path, comm, "buildReport (reports.js:4)")


def test_nodes_jitdump_needs_no_inject(tmp_path):
    tool("node", "--version")
    command = ["node", "--perf-prof", PROGRAMS / "reports.js"]
    path = perf_record(tmp_path, "-k", "mono", "--call-graph", "dwarf", "-F", 199, *command)
    assert binary(path)["symbols_from"].endswith(".dump")
    stacks = [[frame.name for frame in stack] for stack in user_frames(path)]
    hot = [stack for stack in stacks if stack[:1] == ["buildReport (reports.js:4)"]]
    # Tables take over again where the frame pointers of generated code end.
    assert sum("uv_run" in stack for stack in hot) > len(stacks) / 2


def test_a_runtime_that_names_nothing_is_not_blamed_on_its_launcher(tmp_path):
    tool("node", "--version")
    if refusal():
        pytest.skip(refusal())
    done = record(tmp_path, "--no-tui", "--", "node", PROGRAMS / "reports.js")
    assert "--runtime-names" in done.stderr
    pid = re.search(r"--tree (\d+)", done.stderr + done.stdout)[1]
    finding = result("diagnose", tmp_path / "perf.data", "--tid", pid)["findings"][0]
    assert "busy in JavaScript code with no names" in finding["verdict"]
    assert "--perf-basic-prof" in finding["advice"]


def test_python(tmp_path):
    python = python_with_trampolines()
    path = recorded(tmp_path, "--", python, PROGRAMS / "reports.py")
    assert_blamed(path, os.path.basename(python), "build_report (reports.py)")


def test_a_script_is_known_by_its_first_line(tmp_path, monkeypatch):
    monkeypatch.delenv("NODE_OPTIONS", raising=False)
    (script := tmp_path / "serve").write_text("#!/usr/bin/env node\n")
    assert "is node" in advice_for_command([str(script)])
    assert not advice_for_command(["node", "--perf-basic-prof", "serve.js"])
    assert not advice_for_command(["sleep", "1"])


def test_the_users_own_options_come_last_and_so_win(monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Xmx1g")
    assert naming_environment()["JAVA_TOOL_OPTIONS"].endswith("PreserveFramePointer -Xmx1g")


@pytest.mark.parametrize(
    ("name", "shown", "layer"),
    [
        ("JS:*render /srv/my shop/app.js:2:23", "render (app.js:2)", Layer.LANGUAGE),
        (
            "JS:~get total file:///srv/cart/index.js:9:1",
            "get total (cart/index.js:9)",
            Layer.LANGUAGE,
        ),
        ("LazyCompile:* /srv/app.js:7", "<anonymous> (app.js:7)", Layer.LANGUAGE),
        ("JS:*get total cart.js:9:1", "get total (cart.js:9)", Layer.LANGUAGE),
        ("JS:~draw :3:14", "draw (:3)", Layer.LANGUAGE),
        ("JS:^emit node:events:473:44", "emit (node:events:473)", Layer.RUNTIME),
        ("py::Cart.total:/srv/cart.py", "Cart.total (cart.py)", Layer.LANGUAGE),
        ("py::get:/usr/lib/python3.12/queue.py", "get (queue.py)", Layer.RUNTIME),
        ("py::get:/v/lib/python3.12/site-packages/a.py", "get (a.py)", Layer.LANGUAGE),
        ("int java.lang.String.hashCode()", None, Layer.RUNTIME),
        ("int64 [shop] Shop.Calc::Sum(int32)[Optimized]", "Shop.Calc::Sum(int32)", Layer.LANGUAGE),
        (
            "instance class [a]B [System.Linq] System.Linq.Set::Get()[PreJIT]",
            "System.Linq.Set::Get()",
            Layer.RUNTIME,
        ),
        ("Interpreter", None, Layer.RUNTIME),
        ("Builtin:InterpreterEntryTrampoline", None, Layer.RUNTIME),
        ("BytecodeHandler:Add", None, Layer.INTERPRETER),
        ("trace_7", None, Layer.NATIVE),
    ],
)
def test_generated_names(name, shown, layer):
    assert in_language(Binary("", "jitted-1-1.so"), name) == (shown or name, layer)
