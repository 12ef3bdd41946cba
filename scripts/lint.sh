#!/usr/bin/env bash
# Checks format, style and types after `scripts/setup.sh --tests`, installing the linters that are missing.
#
#   scripts/lint.sh [--quick | FILE.cpp...]
#
# --quick leaves out clang-tidy. With files, clang-tidy looks at only those, and the others of their batches.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"
cd "$root"
PATH=$venv/bin:$PATH

want_command clang-format-19 clang-format-19
want_command clang-tidy-19 clang-tidy-19
want_command shellcheck shellcheck
install_wanted

failed=()
check() {
  echo "lint: $1"
  "$@" || failed+=("$1")
}

sources() { find kernels src tests -type f -regextype posix-extended -regex ".*\.($1)" | sort; }

# What the build compiles for a source: its batch, or itself. One that this build leaves out, such as the cuDNN peer's,
# has no flags to check it with.
unit_of() {
  if grep -qF "/$1\"" "$build/compile_commands.json"; then
    echo "$1"
  else
    grep -rlF --include='unity_*.cxx' "/$1\"" "$build/src" "$build/tests" | while read -r batch; do
      if grep -qF "${batch#"$build"}\"" "$build/compile_commands.json"; then echo "$batch"; fi
    done
  fi
}

tidy() {
  local file
  # Batches lie in the build, which may be anywhere. --config-file would override the folders' own settings.
  cp .clang-tidy "$build/"
  for file in "$@"; do unit_of "$file" || true; done | sort -u |
    xargs -r -d '\n' -P "$(nproc)" -n 1 clang-tidy-19 -p "$build" --quiet --extra-arg=-w \
      --extra-arg=-Qunused-arguments --extra-arg=-fno-caret-diagnostics
}

mapfile -t all_code < <(sources 'cpp|hpp|cu|cuh')
mapfile -t host_code < <(sources cpp)
(($# == 0)) || host_code=("$@")

check clang-format-19 --dry-run --Werror "${all_code[@]}"
check shellcheck --external-sources .ci/run scripts/*.sh scripts/lib/*.sh
check ruff check --quiet .
check ruff format --quiet --diff .
check mypy --no-error-summary
check scripts/batch_names.py src tests
check scripts/type_names.py src
[[ ${1:-} == --quick ]] || check tidy "${host_code[@]}"
((${#failed[@]} == 0)) || { echo "lint: failed: ${failed[*]}" >&2; exit 1; }
