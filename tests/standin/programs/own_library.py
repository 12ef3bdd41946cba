"""Builds a small CUDA library, loads it with ctypes, and runs it on a tensor: own_library.py NVCC_FLAG..."""

import ctypes
import subprocess
import sys
from pathlib import Path

import torch

SOURCE = """
__global__ void add_index(float* values) { values[threadIdx.x] += threadIdx.x; }
extern "C" int launch(float* values, cudaStream_t stream) {
  add_index<<<1, 64, 0, stream>>>(values);
  return cudaGetLastError();
}
"""
Path("mine.cu").write_text(SOURCE)
subprocess.run(["nvcc", "-shared", "-Xcompiler", "-fPIC", *sys.argv[1:], "mine.cu", "-o", "libmine.so"], check=True)
values = torch.ones(64, device="cuda")
pointers = values.data_ptr(), torch.cuda.current_stream().cuda_stream
assert ctypes.CDLL("./libmine.so").launch(*map(ctypes.c_void_p, pointers)) == 0
assert values.tolist() == list(range(1, 65))
