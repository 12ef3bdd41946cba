#!/usr/bin/env bash
# Checks format, style and types after `scripts/setup.sh --tests`, installing the linters that are missing.
#
#   scripts/lint.sh [FILE.cpp...]
#
# With files, clang-tidy looks at only those.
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

tidy() {
  local file
  for file in "$@"; do
    # A source that this build leaves out, such as the cuDNN peer's, has no flags to check it with.
    if grep -qF "/$file\"" "$build/compile_commands.json"; then echo "$file"; fi
  done | xargs -r -P "$(nproc)" -n 1 clang-tidy-19 -p "$build" --quiet --extra-arg=-w --extra-arg=-Qunused-arguments \
    --extra-arg=-fno-caret-diagnostics
}

mapfile -t all_code < <(sources 'cpp|hpp|cu|cuh')
mapfile -t host_code < <(sources cpp)
(($# == 0)) || host_code=("$@")

check clang-format-19 --dry-run --Werror "${all_code[@]}"
check shellcheck --external-sources .ci/run scripts/*.sh scripts/lib/*.sh
check ruff check --quiet .
check ruff format --quiet --diff .
check mypy --no-error-summary
check tidy "${host_code[@]}"
((${#failed[@]} == 0)) || { echo "lint: failed: ${failed[*]}" >&2; exit 1; }
