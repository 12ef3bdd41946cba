# shellcheck shell=bash disable=SC2034
# Paths and helpers that the set-up, run, lint and test scripts share.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
preset=${FMHA_PRESET:-default}
build=$(realpath -m "${FMHA_BUILD_DIR:-$root/build}")
[[ $preset == default ]] || build=$root/build-$preset
deps=$root/.deps
venv=$deps/venv
wanted=()

say() { echo "setup: $*" >&2; }

die() {
  say "$@"
  exit 3
}

# want_command COMMAND PACKAGE and want_header HEADER PACKAGE note a package for install_wanted.
want_command() { command -v "$1" >/dev/null || wanted+=("$2"); }

want_header() {
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | c++ -E -x c++ - &>/dev/null || wanted+=("$2")
}

apt_install() {
  local as_root=()
  command -v apt-get >/dev/null || die "install your distribution's equivalents of these: $*"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "ask an administrator to run: apt-get install $*"
    as_root=(sudo)
  fi
  say "installing with apt: $*"
  "${as_root[@]}" apt-get update -qq || say "apt-get update failed; trying with the package lists at hand"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null ||
    die "apt could not install: $*"
}

install_wanted() {
  ((${#wanted[@]} == 0)) || apt_install "${wanted[@]}"
  wanted=()
}

# install_optional PACKAGE CONSEQUENCE
install_optional() { (apt_install "$1") || say "going on without $1: $2"; }

make_venv() {
  "$venv/bin/python" -m pip --version &>/dev/null && return
  python3 -c 'import ensurepip' &>/dev/null || wanted+=(python3-venv ca-certificates)
  install_wanted
  python3 -m venv --clear "$venv"
}
