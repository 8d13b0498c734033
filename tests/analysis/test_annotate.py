import os
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from code_support import (
    build,
    extents,
    own_cache,  # noqa: F401
    put,
    sampled_program,
    tool,
)
from support import PERF_TUI, SHOP, result, run

C = """volatile int sink;
static inline int square(int x) {
    return x * x + sink;
}
static inline int twice(int x) {
    return square(x) ^ square(x + sink);
}
__attribute__((noipa)) int work(int n) {
    int total = 0;
    /* every number */
    for (int i = 0; i < n; i++)
        total += twice(i);
    return total;
}
int main(int n, char **v) { return work(n) + 1; }
"""
CPP = """volatile int sink;
namespace shop {
template <class T> struct Till {
    T scale(T x) const { return x * sink; }
};
int work(int n) {
    auto each = [](int i) __attribute__((noipa)) {
        return Till<int>().scale(i) + sink;
    };
    return each(n) + 1;
}
}
int main(int n, char **) { return shop::work(n); }
"""


def every_byte(folder, source, part, *flags, name="program.c"):
    """A recording with a sample at each byte of the function whose symbol has this part."""
    program = build(folder, source, "-pie", "-fPIE", *flags, name=name)
    code = next(code for symbol, code in extents(program).items() if part in symbol)
    return sampled_program(folder, program, code), code


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize(
    ("source", "name", "part", "inlined"),
    [(C, "program.c", "work", {"twice", "square"}), (CPP, "program.cc", "Ul", {"scale"})],
    ids=["C", "C++ lambda"],
)
def test_lines_agree_with_addr2line(tmp_path, version, source, name, part, inlined):
    path, code = every_byte(tmp_path, source, part, version, name=name)
    text = tool("addr2line", "-aie", tmp_path / "program", *map(hex, code))
    expected = Counter(
        (depth, int(place.partition(":")[2].split()[0]))
        for answer in ("\n" + text).split("\n0x")[1:]
        for depth, place in enumerate(reversed(answer.splitlines()[1:]))
    )
    found, counts = result("annotate", path), Counter()
    for line in found["lines"]:
        counts[line["depth"], line["line"]] += line["samples"]
        assert line["source"] == source.split("\n")[line["line"] - 1]
    assert +counts == expected
    assert {line["inlined"] for line in found["lines"]} == {None, *inlined}
    assert sum(each["samples"] for each in found["instructions"]) == found["samples"] == len(code)


def test_a_call_names_its_target(tmp_path):
    path, _ = every_byte(tmp_path, C, "main", "-g")
    assert "<work>" in run("annotate", path, "main").out


def test_lines_have_their_source(tmp_path):
    path, code = every_byte(tmp_path, C, "work", "-g")
    found = result("annotate", path, "work")
    assert sum(line["samples"] for line in found["lines"] if not line["depth"]) == len(code)
    assert "    /* every number */" in [line["source"] for line in found["lines"]]


def test_source_that_has_moved(tmp_path):
    path, _ = every_byte(tmp_path, C, "work", "-g")
    (tmp_path / "program.c").unlink()
    assert any("--source" in hint for hint in result("annotate", path)["hints"])
    put(tmp_path / "copy" / tmp_path.name / "program.c", C)
    assert "total += twice(i);" in run("annotate", path, "--source", tmp_path / "copy").out


def test_a_program_without_debug_information(tmp_path):
    found = result("annotate", every_byte(tmp_path, C, "work")[0])
    assert not found["lines"] and found["instructions"]
    assert any("Build with -g" in hint for hint in found["hints"])


def test_a_pack_gives_addresses_only():
    found = result("annotate", SHOP, "rebuild_index")
    assert sum(each["samples"] for each in found["instructions"]) == found["samples"] > 0
    assert any("only addresses" in hint for hint in found["hints"])


def test_an_unknown_function_lists_the_hottest():
    outcome = run("annotate", SHOP, "absent")
    assert outcome.status != 0
    assert "The hottest are" in outcome.err


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can read more than another user")
@pytest.mark.parametrize("theirs", ["perf.data", "program"])
@pytest.mark.parametrize("mode", [0o644, 0o640, 0o600])
def test_root_reads_sources_only_where_their_owner_could(theirs, mode):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        path, _ = every_byte(folder, C, "work", "-g")
        (folder / "program.c").chmod(mode)
        os.chown(folder / theirs, 65534, 65534)
        found = result("annotate", path)
        assert any(line["source"] for line in found["lines"]) == (mode == 0o644)
        assert any("may not read it" in hint for hint in found["hints"]) == (mode != 0o644)
        assert any(line["source"] for line in result("annotate", path, "--source", name)["lines"])
        assert (folder / "program.c").read_text() == C  # so root is root again
        # A new process has modules still to import, from where that user may have no access.
        fresh = subprocess.run([*PERF_TUI, "annotate", path], capture_output=True, text=True)
        assert fresh.returncode == 0, fresh.stderr


def test_a_source_path_cannot_lead_out_of_the_given_folder(tmp_path):
    (tmp_path / "copies").mkdir()
    path, _ = every_byte(tmp_path, C, "work", "-g", f"-fdebug-prefix-map={tmp_path}=..")
    found = result("annotate", path, "--source", tmp_path / "copies")
    assert found["lines"] and not any(line["source"] for line in found["lines"])
