#!/usr/bin/env bash
# Installs what is missing, saying what, and builds build/fmha-bench.
#
#   scripts/setup.sh [--tests] [--long] [--cudnn]
#
# --tests  also installs the tests' Python packages (5 GB, with PyTorch), and builds the tests
# --long   as --tests, and also installs the long tier's packages, and nvcc if there is none
# --cudnn  also fetches cuDNN (about 400 MB) if this machine has none
#
# System packages come from apt; everything else goes into .deps/. FMHA_BUILD_DIR moves the build, and
# FMHA_PRESET=NAME builds another preset of CMakePresets.json, in build-NAME/.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"
# shellcheck source=scripts/lib/nvidia.sh
source "$root/scripts/lib/nvidia.sh"

with_tests=OFF
with_long=false
with_cudnn=false
for argument in "$@"; do
  case $argument in
    --tests) with_tests=ON ;;
    --long) with_tests=ON with_long=true ;;
    --cudnn) with_cudnn=true ;;
    *) die "unknown argument '$argument'; usage: scripts/setup.sh [--tests] [--long] [--cudnn]" ;;
  esac
done

install_system_packages() {
  want_command c++ g++
  want_command cmake cmake
  want_command ninja ninja-build
  want_header CLI/CLI.hpp libcli11-dev
  want_header fmt/core.h libfmt-dev
  want_header rapidjson/encodedstream.h rapidjson-dev
  want_header nlohmann/json.hpp nlohmann-json3-dev
  if [[ $with_tests == ON ]]; then
    want_header gtest/gtest.h libgtest-dev
    want_header gmock/gmock.h libgmock-dev
  fi
  install_wanted
  [[ $with_tests == OFF ]] || command -v chromium google-chrome >/dev/null || install_optional chromium "the test of the HTML report in a browser will skip"
  [[ -d /usr/share/javascript/chart.js || -x $build/fmha-bench ]] || install_optional libjs-chart.js "HTML reports will have no charts"
}

# install_requirements FILE: one of tests/, unless it is installed already.
install_requirements() {
  local requirements=$root/tests/$1 stamp=$venv/$1
  cmp -s "$requirements" "$stamp" && return
  make_venv
  say "installing the Python packages of tests/$1 into $venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --requirement "$requirements"
  cp "$requirements" "$stamp"
}

build() {
  local options=(-DFMHA_DEPS_DIR="$deps" -DFMHA_CUDA_INCLUDE_DIR="$cuda_root/include")
  [[ -f $build/CMakeCache.txt ]] || options+=(--preset "$preset" -DFMHA_BUILD_TESTS="$with_tests")
  [[ $with_tests == ON ]] && options+=(-DFMHA_BUILD_TESTS=ON -DFMHA_TEST_PYTHON="$venv/bin/python")
  [[ -n ${FMHA_WERROR:-} ]] && options+=(-DFMHA_WERROR="$FMHA_WERROR")
  [[ -x $build/fmha-bench ]] || say "building in $build, which takes a few minutes"
  cmake -S "$root" -B "$build" --log-level=WARNING "${options[@]}" >/dev/null
  cmake --build "$build" --parallel "$(nproc)" --target "$([[ $with_tests == ON ]] && echo all || echo fmha-bench)"
}

# Standard output belongs to the program that runs next.
exec >&2
install_system_packages
find_or_fetch_cuda
[[ $with_long == true ]] && fetch_nvcc
[[ $with_cudnn == true ]] && fetch_cudnn
fetch_cudnn_frontend
[[ $with_tests == ON ]] && install_requirements requirements.txt
[[ $with_long == true ]] && install_requirements requirements-long.txt
build
