"""Checks on recordings from outside the project: python tests/shared_checks.py CHECK PATH...

totals   SQL's sums equal those of `latency`.
cuts     An anonymized cut keeps the top finding, where that is a long stall.
"""

import sys
import tempfile
from pathlib import Path

from support import result, run
from tables.test_sql import totals_both_ways
from writer import MS


def totals(path):
    if run("latency", path).status:
        return None
    summed, told = totals_both_ways(path)
    return summed == told


def top_finding(path):
    findings = result("diagnose", path)["findings"]
    return findings[0] if findings and findings[0]["duration_ns"] > 300 * MS else None


def cuts(path):
    def gist(finding):
        culprit = finding["culprit"] or {}
        return finding["cause"], culprit.get("comm"), culprit.get("function")

    if (original := top_finding(path)) is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        result("cut", path, "--finding", 1, "--anonymize", "-o", Path(folder, "cut.data"))
        kept = top_finding(Path(folder, "cut.data"))
    return kept is not None and gist(kept) == gist(original)


if __name__ == "__main__":
    check = {"totals": totals, "cuts": cuts}[sys.argv[1]]
    outcomes = {path: held for path in sys.argv[2:] if (held := check(path)) is not None}
    print(*(f"FAIL {path}\n" for path, held in outcomes.items() if not held), sep="", end="")
    print(f"{sys.argv[1]}: {sum(outcomes.values())} of {len(outcomes)} hold")
    sys.exit(not (outcomes and all(outcomes.values())))
