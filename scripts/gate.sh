#!/usr/bin/env bash
# Runs a suite and gates it on a baseline, for CI. A slowdown counts only if a second run shows it too.
#
#   gate.sh BASELINE.json FOLDER [CONFIG] [fmha-bench flags...]
#
# FOLDER gets report.json (the next baseline), report.html, junit.xml and summary.md, which also goes to a GitHub job's
# summary. The exit status is fmha-bench's. FMHA_BENCH names the program.
set -euo pipefail
# shellcheck source=scripts/lib/program.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/program.sh"
[[ $# -ge 2 && $1 != -* && $2 != -* ]] || usage

readonly exit_slower=4 exit_too_noisy=5
baseline=$1 folder=$2
shift 2
mkdir -p "$folder"
rm -f "$folder/summary.md"

for attempt in first second; do
  status=0
  "$program" "$@" --baseline "$baseline" --json "$folder/report.json" --html "$folder/report.html" \
    --junit "$folder/junit.xml" --markdown "$folder/summary.md" || status=$?
  ((status == exit_slower || status == exit_too_noisy)) || break
  echo "gate.sh: the $attempt run did not pass the gate" >&2
done

if [[ -n ${GITHUB_STEP_SUMMARY:-} && -f $folder/summary.md ]]; then cat "$folder/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
exit "$status"
