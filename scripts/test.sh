#!/usr/bin/env bash
# Installs what is missing, builds, lints, and runs the tests. Arguments go to ctest, such as: -R sim
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"

"$root/scripts/setup.sh" --tests
status=0
(($# > 0)) || "$root/scripts/lint.sh" || status=1
ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@" || status=1
((status == 0)) || echo "test.sh: lint or tests failed; see above" >&2
exit "$status"
