import builtins
import os
import random
from pathlib import Path

import pytest

from code_support import (
    BASE,
    BUILD_ID,
    PID,
    TEXT,
    binary,
    elf_file,
    functions,
    own_cache,  # noqa: F401
    put,
    sampled,
    sampler,
)
from symbol_fuzz import TARGETS, damaged


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_raises_nothing_unexpected(tmp_path, target):
    once = target(random.Random(0), tmp_path)
    for _ in range(80):
        once()


def test_a_bad_file_costs_only_its_own_names(tmp_path):
    chance, whole = random.Random(0), elf_file([("other", TEXT, 0x10)])
    writer = sampler(put(tmp_path / "good", elf_file([("good", TEXT, 0x10)])))
    writer.mmap(PID, BASE + 0x9000, 0x1000, TEXT, str(tmp_path / "bad"), build_id=BUILD_ID)
    path = sampled(tmp_path, writer, [BASE + TEXT, BASE + 0x9000, BASE + 0x9000])
    for data in (*(damaged(whole, chance) for _ in range(20)), b"", whole[:-100]):
        put(tmp_path / "bad", data)
        assert "good" in functions(path)
    assert "cannot be read: truncated ELF file" in binary(path)["fix"]


@pytest.mark.parametrize("kind", ["fifo", "device"])
def test_a_fifo_or_device_is_never_opened(tmp_path, monkeypatch, kind):
    special = tmp_path / "special"
    os.mkfifo(special) if kind == "fifo" else special.symlink_to("/dev/null")
    path, opened = sampled(tmp_path, sampler(special), [BASE + TEXT]), []

    def watched(real):
        return lambda name, *rest, **more: opened.append(str(name)) or real(name, *rest, **more)

    for owner in (os, builtins, Path):
        monkeypatch.setattr(owner, "open", watched(owner.open))
    assert binary(path)["status"] == "missing"
    assert str(path) in opened
    assert not any(name.endswith(str(special)) for name in opened)
