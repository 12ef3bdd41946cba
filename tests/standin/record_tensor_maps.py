"""Gives seeded random arguments to `cuTensorMapEncodeTiled`, and writes them down with the driver's answers.

    python record_tensor_maps.py fixtures/tensor-maps-h100.jsonl.xz 1500

It needs only libcuda.so.1, so the same program runs on a card and under `fmha-bench exec`.
"""

import ctypes
import json
import lzma
import random
import sys

# Of each CUtensorMapDataType. The last three are packed types, which need Blackwell.
BITS = (8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 8, 8)
FLOATS = range(6, 13)


def spread(rng, bits):
    """From 1 to 2^bits, with each order of magnitude as likely as any other."""
    return rng.randint(1, 1 << rng.randint(0, bits))


def legal_arguments(rng):
    kind = rng.randrange(13)
    element = BITS[kind] // 8
    rank = rng.randint(1, 5)
    interleave = rng.choice((0, 0, 0, 0, 1, 2)) if rank >= 3 else 0
    swizzle = 1 if interleave == 2 else rng.randrange(4)
    unit = 32 if interleave == 2 else 16

    # On Blackwell the driver sets a bit for tensors of 128 KiB or more, so many lie near that size.
    bits = rng.choice((2, 17 // rank, 17 // rank, 20 // rank, 32))
    sizes = [rng.choice((spread(rng, bits), 1 << rng.randint(max(bits - 2, 0), bits))) for _ in range(rank)]
    strides, dense = [], sizes[0] * element
    for size in sizes[1:]:
        stride = rng.choice((dense, dense, dense, dense + spread(rng, 10), spread(rng, 39), spread(rng, 8), 0))
        strides.append(-(-stride // unit) * unit % (1 << 40))
        dense = max(strides[-1], unit) * size

    widest = min(256 * element, 16 << swizzle if swizzle else 1 << 20)
    box = [spread(rng, rng.choice((3, 8))) for _ in range(rank)]
    if interleave == 0 or rng.random() < 0.7:
        box[0] = 16 * rng.randint(1, widest // 16) // element
    return {
        "type": kind,
        "address": rng.randrange(1 << 33, 1 << 47, rng.choice((unit, 256))),
        "sizes": sizes,
        "strides": strides,
        "box": box,
        "steps": [rng.choice((1, 1, rng.randint(1, 8))) for _ in range(rank)],
        "interleave": interleave,
        "swizzle": swizzle,
        "l2": rng.randrange(4),
        "fill": rng.randrange(2) if kind in FLOATS else 0,
    }


def disturb(rng, arguments):
    """Moves one argument to the edge of a rule, or past it."""
    choices = {
        "type": range(17),
        "address": (0, 1 << 56, 1 << 57, 1 << 63, *(arguments["address"] + offset for offset in (1, 8, 16))),
        "sizes": (0, 1 << 32, (1 << 32) + 1),
        "strides": (8, 16, 48, (1 << 40) - 32, 1 << 40),
        "box": (0, 1, 24, 128, 256, 257),
        "steps": (0, 8, 9),
        "interleave": range(4),
        "swizzle": range(8),
        "l2": (4,),
        "fill": (1, 2),
    }
    name = rng.choice([name for name in choices if arguments[name] != []])
    if isinstance(arguments[name], list):
        arguments[name][rng.randrange(len(arguments[name]))] = rng.choice(choices[name])
    else:
        arguments[name] = rng.choice(choices[name])


def open_driver():
    driver = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    if driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) or driver.cuCtxSetCurrent(context):
        sys.exit("the driver did not start")
    return driver


def encode(driver, arguments):
    """The result code, and the map in hexadecimal if that is 0."""
    room = ctypes.create_string_buffer(b"\xaa" * 256)
    address = -(-ctypes.addressof(room) // 128) * 128
    code = driver.cuTensorMapEncodeTiled(
        ctypes.c_void_p(address),
        arguments["type"],
        len(arguments["sizes"]),
        ctypes.c_void_p(arguments["address"]),
        (ctypes.c_uint64 * 5)(*arguments["sizes"]),
        (ctypes.c_uint64 * 5)(*arguments["strides"]),
        (ctypes.c_uint32 * 5)(*arguments["box"]),
        (ctypes.c_uint32 * 5)(*arguments["steps"]),
        *(arguments[name] for name in ("interleave", "swizzle", "l2", "fill")),
    )
    return {"code": code, "map": None if code else ctypes.string_at(address, 128).hex()}


def record(path, count):
    driver, rng = open_driver(), random.Random(0)
    with lzma.open(path, "wt") as file:
        for _ in range(count):
            arguments = legal_arguments(rng)
            if rng.random() < 0.3:
                disturb(rng, arguments)
            print(json.dumps(arguments | encode(driver, arguments), separators=(",", ":")), file=file)


if __name__ == "__main__":
    record(sys.argv[1], int(sys.argv[2]))
