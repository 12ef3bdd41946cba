#!/usr/bin/env bash
# For the owner of a B200 or B300: runs the conformance suites, the probes and a sweep beside the peers, into one
# report. It then calibrates the timing model, and holds its predictions against the sweep's times.
#
#   blackwell_trial.sh FOLDER [DEVICE [SWEEP]]
#
# DEVICE is cuda:0 and SWEEP is the built-in config blackwell-trial, unless given. A failing step does not stop the rest.
# The peers are cuDNN, FlashAttention-4 and FlashMLA, where they are installed. A simulator is not calibrated.
set -euo pipefail
scripts=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=scripts/lib/program.sh
source "$scripts/lib/program.sh"
[[ $# -ge 1 && $# -le 3 && $1 != -* ]] || usage

folder=$1
device=${2:-cuda:0}
sweep=${3:-blackwell-trial}
mkdir -p "$folder"

# step NAME DEVICE WORDS...: exit 1 means that something failed, which is what the report is for.
step() {
  local name=$1 on=$2 status=0
  shift 2
  "$program" "$@" --device "$on" --json "$folder/$name.json" || status=$?
  ((status <= 1)) || return "$status"
}

# With the model as it was shipped, and as this card has calibrated it.
predict() {
  "$program" calibrate --device "$device" --output "$folder/card.json" > "$folder/calibration.txt" || return
  local simulator reports=("$folder"/{sweep,calibrated}.json)
  simulator=sim:sm$(python3 -c 'import json, sys; print(json.load(sys.stdin)["arch"])' < "$folder/card.json") || return
  # No model is shipped for a B300.
  step shipped "$simulator" "$sweep" --predict-only && reports=("$folder"/{sweep,shipped,calibrated}.json)
  step calibrated "$simulator" "$sweep" --predict-only --calibration "$folder/card.json" || return
  python3 "$scripts/prediction_errors.py" "${reports[@]}" | tee "$folder/prediction.txt"
}

step conformance "$device" selftest
step probes "$device" probe
step sweep "$device" "$sweep"
[[ $device == sim* ]] || predict || echo "blackwell_trial.sh: the predictions were not compared: see above" >&2
exec "$program" report "$folder"/{conformance,probes,sweep}.json --json "$folder/report.json" --html "$folder/report.html"
