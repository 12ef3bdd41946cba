#!/usr/bin/env bash
# Installs what is missing, builds, and runs fmha-bench with these arguments: by default, --hd 128 --sk 512.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"

"$root/scripts/setup.sh"
(($# > 0)) || set -- --hd 128 --sk 512
exec "$build/fmha-bench" "$@"
