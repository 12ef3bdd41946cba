"""Prints, as JSON, what the driver API answers at the edges of its rules. It runs on a card as it does under `exec`."""

import ctypes
import json
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

PTX = b"""
.version 8.0
.target sm_90
.address_size 64
.global .u32 total = 5;
.entry add(.param .u64 pointer, .param .u32 amount) {
  .reg .u64 p;
  .reg .u32 v;
  ld.param.u64 p, [pointer];
  ld.param.u32 v, [amount];
  red.global.add.u32 [p], v;
  red.global.add.u32 [total], 1;
}
"""
driver = ctypes.CDLL("libcuda.so.1")
answers = {}


def ask(name, function, *arguments):
    text = c_char_p()
    driver.cuGetErrorName(getattr(driver, function)(*arguments), byref(text))
    answers[name] = text.value.decode().removeprefix("CUDA_").removeprefix("ERROR_")


def call(function, *arguments):
    assert getattr(driver, function)(*arguments) == 0, function


def get(kind, function, *arguments):
    value = kind()
    call(function, byref(value), *arguments)
    return value


def word_at(address):
    call("cuCtxSynchronize")
    return get(c_uint, "cuMemcpyDtoH_v2", address, c_size_t(4)).value


def arguments_of(address, amount):
    values = c_uint64(address.value), c_uint(amount)
    pointers = (c_void_p * 2)(*map(ctypes.addressof, values))
    pointers.values = values
    return pointers


def launch(function, address, amount, stream=None):
    call("cuLaunchKernel", function, 1, 1, 1, 2, 1, 1, 0, stream, arguments_of(address, amount), None)


def capture_status(stream):
    status = c_int()
    call("cuStreamIsCapturing", stream, byref(status))
    return status.value


def contexts():
    call("cuInit", 0)
    answers["context at first"] = get(c_void_p, "cuCtxGetCurrent").value
    ask("pop with no context", "cuCtxPopCurrent_v2", None)
    primary = get(c_void_p, "cuDevicePrimaryCtxRetain", 0)
    call("cuCtxPushCurrent_v2", primary)
    answers["the primary context is current"] = get(c_void_p, "cuCtxGetCurrent").value == primary.value
    ask("device 7", "cuDeviceGet", byref(c_int()), 7)
    ask("attribute 0", "cuDeviceGetAttribute", byref(c_int()), 0, 0)
    answers["limits"] = [get(c_int, "cuDeviceGetAttribute", code, 0).value for code in (*range(1, 13), 39, 81, 82, 97)]


def code():
    module = get(c_void_p, "cuModuleLoadData", PTX)
    ask("text that is no image", "cuModuleLoadData", byref(c_void_p()), b"nothing like PTX at all")
    ask("absent file", "cuModuleLoad", byref(c_void_p()), b"/absent.ptx")
    ask("absent kernel", "cuModuleGetFunction", byref(c_void_p()), module, b"ad")
    ask("absent variable", "cuModuleGetGlobal_v2", byref(c_uint64()), None, module, b"sum")
    function, offset, size = get(c_void_p, "cuModuleGetFunction", module, b"add"), c_size_t(), c_size_t()
    call("cuFuncGetParamInfo", function, c_size_t(1), byref(offset), byref(size))
    answers["second parameter"] = [offset.value, size.value]
    ask("third parameter", "cuFuncGetParamInfo", function, c_size_t(2), byref(offset), byref(size))
    ask("too much shared memory", "cuFuncSetAttribute", function, 8, 300_000)

    buffer = get(c_uint64, "cuMemAlloc_v2", c_size_t(16))
    call("cuMemsetD32_v2", buffer, 100, c_size_t(4))
    launch(function, buffer, 3)
    packed = (c_uint64 * 2)(buffer.value, 10)
    extra = (c_void_p * 5)(1, ctypes.addressof(packed), 2, ctypes.addressof(size), 0)
    size.value = 12
    call("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, None, None, extra)
    answers["after two launches"] = word_at(buffer)
    answers["the variable"] = word_at(get(c_uint64, "cuModuleGetGlobal_v2", byref(size), module, b"total")), size.value

    library = get(c_void_p, "cuLibraryLoadData", PTX, None, None, 0, None, None, 0)
    kernel = get(c_void_p, "cuLibraryGetKernel", library, b"add")
    launch(kernel, buffer, 1)
    answers["kernels of a library"] = get(c_uint, "cuLibraryGetKernelCount", library).value
    answers["a library's own variable"] = word_at(get(c_uint64, "cuLibraryGetGlobal", None, library, b"total"))
    return function, buffer


def memory(function, buffer):
    host = ctypes.create_string_buffer(64)
    ask("a host pointer's type", "cuPointerGetAttribute", byref(c_int()), 2, c_uint64(ctypes.addressof(host)))
    pinned = get(c_uint64, "cuMemAllocHost_v2", c_size_t(64))
    answers["memory types"] = [get(c_int, "cuPointerGetAttribute", 2, each).value for each in (buffer, pinned)]
    start, size = c_uint64(), c_size_t()
    call("cuMemGetAddressRange_v2", byref(start), byref(size), c_uint64(buffer.value + 12))
    answers["range"] = [start.value - buffer.value, size.value]
    ask("a misaligned fill", "cuMemsetD32_v2", c_uint64(buffer.value + 2), 0, c_size_t(1))

    for _ in range(1100):
        call("cuMemFree_v2", get(c_uint64, "cuMemAlloc_v2", c_size_t(1)))
    managed = get(c_uint64, "cuMemAllocManaged", c_size_t(4), 1)
    c_uint.from_address(managed.value).value = 1
    launch(function, managed, 4)
    call("cuCtxSynchronize")
    answers["managed memory after many buffers"] = c_uint.from_address(managed.value).value


def graphs(function, buffer):
    main, side = get(c_void_p, "cuStreamCreate", 1), get(c_void_p, "cuStreamCreate", 1)
    fork, join, graph = get(c_void_p, "cuEventCreate", 0), get(c_void_p, "cuEventCreate", 0), c_void_p()
    ask("time between unrecorded events", "cuEventElapsedTime", byref(ctypes.c_float()), fork, join)
    ask("capture of the default stream", "cuStreamBeginCapture_v2", None, 0)
    ask("end with no capture", "cuStreamEndCapture", main, byref(graph))

    call("cuMemsetD32_v2", buffer, 77, c_size_t(1))
    call("cuStreamBeginCapture_v2", main, 0)
    ask("second capture", "cuStreamBeginCapture_v2", main, 0)
    call("cuMemsetD32Async", buffer, 0, c_size_t(1), main)
    call("cuEventRecord", fork, main)
    call("cuStreamWaitEvent", side, fork, 0)
    answers["status of a stream that joined"] = capture_status(side)
    launch(function, buffer, 21, side)
    call("cuEventRecord", join, side)
    call("cuStreamWaitEvent", main, join, 0)
    call("cuStreamEndCapture", main, byref(graph))
    answers["status after the end"] = capture_status(side)
    answers["after the capture"] = word_at(buffer)
    count = c_size_t()
    call("cuGraphGetNodes", graph, None, byref(count))
    answers["nodes"] = count.value
    executable = get(c_void_p, "cuGraphInstantiateWithFlags", graph, c_uint64(0))
    call("cuGraphDestroy", graph)
    for _ in range(2):
        call("cuGraphLaunch", executable, main)
    answers["after two replays"] = word_at(buffer)

    call("cuStreamBeginCapture_v2", main, 0)
    ask("wait in a capture", "cuStreamSynchronize", main)
    answers["status after that wait"] = capture_status(main)
    ask("end after that wait", "cuStreamEndCapture", main, byref(graph))


def entry_points():
    def address_of(name, version):
        address = c_void_p()
        driver.cuGetProcAddress_v2(name.encode(), byref(address), version, c_uint64(0), None)
        return address.value

    for name, version, symbol in [
        ("cuMemAlloc", 12000, "cuMemAlloc_v2"),
        ("cuCtxCreate", 11000, "cuCtxCreate_v2"),
        ("cuCtxCreate", 13000, "cuCtxCreate_v4"),
        ("cuGetProcAddress", 11030, "cuGetProcAddress"),
        ("cuStreamGetCtx", 9020, "cuStreamGetCtx"),
    ]:
        linked = ctypes.cast(getattr(driver, symbol), c_void_p).value
        answers[f"{name} of {version} is {symbol}"] = address_of(name, version) == linked
    answers["absent entry point"] = address_of("cuNothing", 13000)


if __name__ == "__main__":
    contexts()
    kernel_and_buffer = code()
    memory(*kernel_and_buffer)
    graphs(*kernel_and_buffer)
    try:
        entry_points()
    finally:
        print(json.dumps(answers, indent=1))
