# shellcheck shell=bash disable=SC2034
# For the scripts that run fmha-bench, from a checkout or installed: sets `program`.

program=$(realpath -m "$(dirname "${BASH_SOURCE[0]}")/../../build/fmha-bench")
[[ -x $program ]] || program=fmha-bench
program=${FMHA_BENCH:-$program}

# Prints the calling script's opening comment.
usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2
  exit 2
}
