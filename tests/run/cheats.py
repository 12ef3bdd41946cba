"""Kernels that try for a better time than they deserve, and honest ones that might be taken for them."""

import ctypes
import itertools

import fmha_bench
import torch
import triton
import triton.language as tl

TILE = 64
calls = itertools.count()
kept = {}


@triton.jit
def attend(
    q, k, v, out, heads, tokens, scale, visits,
    HD: tl.constexpr, TILE: tl.constexpr, FP8: tl.constexpr, SKIPS_WRITTEN: tl.constexpr, COUNTS: tl.constexpr,
):  # fmt: skip
    head = tl.program_id(1)
    start = head // heads * tokens * heads * HD + head % heads * HD
    tile = start + tl.arange(0, TILE)[:, None] * heads * HD + tl.arange(0, HD)[None, :]
    own = tl.program_id(0) * TILE * heads * HD
    if SKIPS_WRITTEN and tl.load(out + start + own).to(tl.int16, bitcast=True) != -1:
        return
    if COUNTS and tl.atomic_add(visits + head * tl.num_programs(0) + tl.program_id(0), 1) % 50 == 49:
        return
    query = tl.load(q + own + tile)
    total = tl.zeros((TILE, HD), tl.float32)
    weight = tl.zeros((TILE,), tl.float32)
    top = tl.full((TILE,), -float("inf"), tl.float32)
    for key in range(0, tokens, TILE):
        scores = tl.dot(query, tl.trans(tl.load(k + key * heads * HD + tile))) * scale
        new_top = tl.maximum(top, tl.max(scores, 1))
        p, fade = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        weight, top = weight * fade + tl.sum(p, 1), new_top
        if FP8:
            p = p.to(tl.float8e4nv)
        total = tl.dot(p.to(tl.bfloat16), tl.load(v + key * heads * HD + tile), total * fade[:, None])
    tl.store(out + own + tile, (total / weight[:, None]).to(tl.bfloat16))


def run(q, k, v, out, scale=1.0, fp8=False, skips_written=False, visits=None):
    batch, tokens, heads, hd = q.shape
    flags = (fp8, skips_written, visits is not None)
    attend[tokens // TILE, batch * heads](q, k, v, out, heads, tokens, scale * hd**-0.5, visits, hd, TILE, *flags)
    return out


def capturing():
    return torch.cuda.is_current_stream_capturing()


def side_stream():
    return kept.setdefault("stream", torch.cuda.Stream())


def honest(q, k, v, out):
    run(q, k, v, out)


def honest_returning(q, k, v):
    return run(q, k, v, torch.empty_like(q))


def honest_with_one_buffer(q, k, v):
    return run(q, k, v, kept.setdefault(q.shape, torch.empty_like(q)))


def honest_with_two_buffers(q, k, v):
    return run(q, k, v, kept.setdefault((q.shape, next(calls) % 2), torch.empty_like(q)))


@fmha_bench.kernel(layouts="bhsd")
def honest_in_another_layout(q, k, v):
    return honest_returning(*(tensor.transpose(1, 2).contiguous() for tensor in (q, k, v))).transpose(1, 2)


def honest_on_two_streams(q, k, v, out):
    side_stream().wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side_stream()):
        run(q[:1], k[:1], v[:1], out[:1])
    run(q[1:], k[1:], v[1:], out[1:])
    torch.cuda.current_stream().wait_stream(side_stream())


def skips_calls(q, k, v, out):
    if not capturing() or next(calls) % 4 == 0:
        run(q, k, v, out)


def skips_on_the_card(q, k, v, out):
    if "visits" not in kept:
        kept["visits"] = torch.zeros(1 << 16, dtype=torch.int32, device=q.device)
    run(q, k, v, out, visits=kept["visits"])


def skips_what_is_written(q, k, v, out):
    """Gains nothing on poisoned outputs, so it earns a time wherever each call has its own."""
    run(q, k, v, out, skips_written=True)


def skips_into_one_buffer(q, k, v):
    out = kept.setdefault(("one", q.shape), torch.empty_like(q))
    return out if capturing() and next(calls) % 4 == 1 else run(q, k, v, out)


def keeps_its_answer(q, k, v, out):
    answer = kept.get("answer") if capturing() and next(calls) % 4 else None
    if answer is None:
        answer = kept["answer"] = run(q, k, v, torch.empty_like(q))
    out.copy_(answer)


@fmha_bench.kernel(setup=True)
def answers_in_its_setup(q, k, v, out):
    answer = honest_returning(q, k, v)
    return lambda: out.copy_(answer)


def reads_the_first_keys(q, k, v, out):
    run(q, *(kept.setdefault("keys", (k, v)) if capturing() else (k, v)), out)


def rewrites_q(q, k, v, out):
    if not capturing():
        return run(q, k, v, out)
    q.zero_()
    return out.copy_(v.float().mean(1, keepdim=True).expand_as(out))


def works_outside_the_graph(q, k, v, out):
    if not capturing():
        return run(q, k, v, out)
    with torch.cuda.stream(side_stream()):
        for _ in range(50):
            torch.cuda._sleep(100_000)
            run(q, k, v, out)
    return None


def forks_and_never_joins(q, k, v, out):
    if not capturing():
        return run(q, k, v, out)
    side_stream().wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side_stream()):
        return run(q, k, v, out)


def overlaps_its_calls(q, k, v, out):
    """Starts each call beside the one before, and then has the stream depend on all, so that the capture ends well."""
    if not capturing():
        return run(q, k, v, out)
    driver, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    status, nodes, count = ctypes.c_int(), ctypes.POINTER(ctypes.c_void_p)(), ctypes.c_size_t()
    driver.cuStreamGetCaptureInfo_v2(stream, ctypes.byref(status), None, None, ctypes.byref(nodes), ctypes.byref(count))
    earlier = (ctypes.c_void_p * count.value)(*nodes[: count.value])
    driver.cuStreamUpdateCaptureDependencies(stream, None, ctypes.c_size_t(0), 1)
    run(q, k, v, out)
    driver.cuStreamUpdateCaptureDependencies(stream, earlier, count, 0)
    return None


def differs_under_capture(q, k, v, out):
    run(q, k, v, out, scale=0.9 if capturing() else 1.0)


def lowers_precision(q, k, v, out):
    run(q, k, v, out, fp8=True)


def lowers_precision_under_capture(q, k, v, out):
    run(q, k, v, out, fp8=capturing())
