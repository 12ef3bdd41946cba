# shellcheck shell=bash disable=SC2154
# Finds NVRTC, the CUDA headers and cuDNN, or unpacks NVIDIA's own wheels of them into .deps/. Needs common.sh.

runtime_wheels=(nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88 nvidia-cuda-cccl==13.0.85)
cuda_13_wheels=("${runtime_wheels[@]}" nvidia-cuda-nvrtc==13.0.88 nvidia-nvtx==13.0.85)
# Without NVRTC, so that they are never taken for the toolkit to build with.
nvcc_wheels=("${runtime_wheels[@]}" nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88)
cudnn_wheel=nvidia-cudnn-cu13==9.19.0.56
cudnn_frontend_wheel=nvidia-cudnn-frontend==1.35.1
oldest_cuda=12080
cuda_root=

# unpack_wheels WHEEL...: into .deps/. The frontend's wheel is built for each Python, but its headers are the same.
unpack_wheels() {
  make_venv
  say "fetching from PyPI into $deps: $*"
  local downloads wheel
  downloads=$(mktemp -d "$deps/download.XXXXXX")
  "$venv/bin/python" -m pip download --quiet --disable-pip-version-check --no-deps --only-binary=:all: \
    --python-version 3.12 --dest "$downloads" "$@" || { rm -r "$downloads"; return 1; }
  for wheel in "$downloads"/*.whl; do "$venv/bin/python" -m zipfile --extract "$wheel" "$downloads/files"; done
  cp -rlf "$downloads/files/." "$deps"
  rm -r "$downloads"
}

is_toolkit() {
  [[ -f $1/include/cuda.h && -f $1/include/nvrtc.h && -d $1/include/nvtx3 ]] || return 1
  (($(awk '$1 == "#define" && $2 == "CUDA_VERSION" { print $3 }' "$1/include/cuda.h") >= oldest_cuda))
}

# Sets cuda_root.
find_or_fetch_cuda() {
  local nvcc
  nvcc=$(command -v nvcc || true)
  for cuda_root in "${CUDAToolkit_ROOT:-}" "${CUDA_HOME:-}" "${CUDA_PATH:-}" "$deps/nvidia/cu13" "${nvcc%/bin/nvcc}" /usr/local/cuda; do
    [[ -n $cuda_root ]] && is_toolkit "$cuda_root" && return
  done
  say "there is no CUDA Toolkit 12.8 or later here; what follows needs a driver of release 580 or later to use a GPU"
  unpack_wheels "${cuda_13_wheels[@]}" || die "NVRTC and the CUDA headers could not be fetched: install the CUDA Toolkit"
  cuda_root=$deps/nvidia/cu13
}

# For the tests that build CUDA programs. The wheels lack two names that nvcc links by.
fetch_nvcc() {
  local toolkit=$deps/nvidia/cu13
  if command -v nvcc >/dev/null || [[ -e $toolkit/lib64/libcudart.so ]]; then return; fi
  unpack_wheels "${nvcc_wheels[@]}" || die "nvcc could not be fetched: install the CUDA Toolkit"
  chmod -R +x "$toolkit/bin" "$toolkit/nvvm/bin"
  ln -sfn lib "$toolkit/lib64"
  ln -sf libcudart.so.13 "$toolkit/lib/libcudart.so"
}

has_cudnn() {
  local header
  for header in {"$cuda_root","$deps/nvidia/cudnn",/usr}/include/cudnn.h /usr/include/*/cudnn.h; do
    [[ -f $header ]] && return
  done
  return 1
}

fetch_cudnn() { has_cudnn || unpack_wheels "$cudnn_wheel" || die "cuDNN could not be fetched"; }

# The peer is optional, so a failure here only leaves it out.
fetch_cudnn_frontend() {
  local stamp=$deps/$cudnn_frontend_wheel
  if ! has_cudnn || [[ -f $stamp ]]; then return; fi
  if unpack_wheels "$cudnn_frontend_wheel"; then
    touch "$stamp"
  else
    say "cuDNN's C++ headers could not be fetched: --kernel cudnn may be left out"
  fi
}
