#!/usr/bin/env bash
# Installs what is missing, builds, lints, runs the tests, and lists those that were skipped.
#
#   scripts/test.sh [--all] [--sanitize] [CTEST ARGUMENT...]
#
# --all       adds the long tier, and installs PyTorch, transformers, the CuTe DSL, CUTLASS's headers and nvcc for it
# --sanitize  builds and tests the preset `sanitize`, in build-sanitize/
#
# With --sanitize, or with arguments for ctest such as -R sim, the linters do not run.
set -euo pipefail

setup=(--tests)
ctest=()
for argument in "$@"; do
  case $argument in
    --all) setup=(--long) && export FMHA_SLOW_TESTS=1 ;;
    --sanitize) export FMHA_PRESET=sanitize ;;
    *) ctest+=("$argument") ;;
  esac
done
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"
cd "$root"

scripts/setup.sh "${setup[@]}"
status=0
[[ ${#ctest[@]} -gt 0 || $preset != default ]] || scripts/lint.sh || status=1

PATH=$PATH:$deps/nvidia/cu13/bin  # where setup.sh puts nvcc
tree=(--test-dir "$build")
[[ $preset == default ]] || tree=(--preset "$preset")
# ctest's own limits would cut off the end of a test's output, where pytest lists its skips.
junit=$build/tests.xml
rm -f "$junit"
ctest "${tree[@]}" --parallel "$(nproc)" --output-on-failure --no-tests=error --output-junit "$junit" \
  --test-output-size-passed 10000000 --test-output-size-failed 10000000 "${ctest[@]}" || status=1
[[ ! -f $junit ]] || "$venv/bin/python" scripts/skipped_tests.py "$junit"
((status == 0)) || echo "test.sh: lint or tests failed; see above" >&2
exit "$status"
