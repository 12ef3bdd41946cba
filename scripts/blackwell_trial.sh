#!/usr/bin/env bash
# For the owner of a B200 or B300: runs the conformance suites, the probes and a sweep beside cuDNN, into one report.
#
#   blackwell_trial.sh FOLDER [DEVICE [SWEEP]]
#
# DEVICE is cuda:0 and SWEEP is the built-in config blackwell-trial, unless given. A failing step does not stop the rest.
set -euo pipefail
# shellcheck source=scripts/lib/program.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/program.sh"
[[ $# -ge 1 && $# -le 3 && $1 != -* ]] || usage

folder=$1
device=${2:-cuda:0}
sweep=${3:-blackwell-trial}
mkdir -p "$folder"

# step NAME WORDS...: exit 1 means that something failed, which is what the report is for.
step() {
  local name=$1 status=0
  shift
  "$program" "$@" --device "$device" --json "$folder/$name.json" || status=$?
  ((status <= 1)) || exit "$status"
}

step conformance selftest
step probes probe
step sweep "$sweep"
exec "$program" report "$folder"/{conformance,probes,sweep}.json --json "$folder/report.json" --html "$folder/report.html"
