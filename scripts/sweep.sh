#!/usr/bin/env bash
# Runs a sweep and leaves every format in one folder. Run it again to go on after an interruption.
#
#   sweep.sh FOLDER [CONFIG] [fmha-bench flags...]
#
# FMHA_BENCH names the program; the default is the checkout's build, or else the one on the PATH.
set -euo pipefail
# shellcheck source=scripts/lib/program.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/program.sh"
[[ $# -ge 1 && $1 != -* ]] || usage

folder=$1
shift
mkdir -p "$folder"
exec "$program" "$@" --resume --json "$folder/report.json" --csv "$folder/report.csv" --html "$folder/report.html" \
  --markdown "$folder/report.md" --junit "$folder/junit.xml" --gbench "$folder/gbench.json"
