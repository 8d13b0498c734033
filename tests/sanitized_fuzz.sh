#!/usr/bin/env bash
# Fuzzes a build with AddressSanitizer. It is made from an sdist, which checks that as well.
# Usage: tests/sanitized_fuzz.sh QUICK_INPUTS [WHOLE_INPUTS [SYMBOL_ROUNDS]]
set -euo pipefail
cd "$(dirname "$0")/.."
quick=${1:?how many inputs} whole=${2:-400} rounds=${3:-200}
python=$PWD/.venv/bin/python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$python" setup.py -q sdist -d "$scratch"
tar -xzf "$scratch"/*.tar.gz -C "$scratch" --strip-components 1
(cd "$scratch" && CFLAGS="-fsanitize=address -O1" "$python" setup.py -q build_ext --inplace)
# The sanitizer refuses a library that is opened with this flag, as capstone's is.
echo 'import os; del os.RTLD_DEEPBIND' >"$scratch/app/sitecustomize.py"

sanitized() {
  # The sanitizer has to find C++'s exceptions at its start, for the demangler.
  LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0:hard_rss_limit_mb=3000 PYTHONMALLOC=malloc \
    PYTHONPATH="$scratch/app:$scratch/parsers" "$python" "$@"
}

# A failed build is no error to setup.py, so make sure of what gets imported.
grep -q __asan_report "$(sanitized -c 'from perf_parsers.perf import layout; print(layout.__file__)')"
sanitized tests/fuzzing.py --quick "$quick"
sanitized tests/fuzzing.py "$whole"
sanitized tests/symbol_fuzz.py "$rounds"
