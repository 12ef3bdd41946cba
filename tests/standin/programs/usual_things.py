"""What scripts for a card do around their kernels, as tests for `pytest` to run under `fmha-bench exec`."""

import copy
import io
import math
import subprocess
import sys
import threading

import pytest
import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def scale_kernel(source, target, count, factor, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + index, tl.load(source + index, index < count) * factor, index < count)


def scaled(x, factor=2.0):
    y = torch.empty_like(x)
    scale_kernel[(triton.cdiv(x.numel(), 128),)](x, y, x.numel(), factor, BLOCK=128)
    return y


def numbers(count=200):
    return torch.arange(count, device="cuda", dtype=torch.float32)


def test_the_card():
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1
    assert torch.cuda.get_device_capability() == (10, 0)
    assert "B200" in torch.cuda.get_device_name(0)
    assert torch.cuda.get_device_properties("cuda").multi_processor_count == 148
    torch.cuda.set_device(0)
    with torch.cuda.device(0):
        assert torch.cuda.current_device() == 0
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_allocated() >= 0
    torch.cuda.nvtx.range_push("a range")
    torch.cuda.nvtx.range_pop()


def test_moving_tensors():
    host = torch.randn(3, 5).t()
    for moved in host.cuda(), host.to("cuda:0"), host.to(numbers()), host.pin_memory().to(0, non_blocking=True):
        assert moved.is_cuda and moved.device == torch.device("cuda", 0)
        back = moved.to("cpu", non_blocking=True)
        torch.cuda.synchronize()
        assert torch.equal(back, host)
    assert host.cuda().stride() == host.stride()
    assert torch.tensor([1, 2], device="cuda").tolist() == [1, 2]
    assert repr(numbers(2)) == "tensor([0., 1.], device='cuda:0')"
    assert numbers().data_ptr() % 256 == 0
    assert torch.equal(torch.from_dlpack(numbers()), numbers())
    with torch.device("cuda"):
        assert (torch.ones(2) + torch.zeros(2)).is_cuda
    assert torch.equal(copy.deepcopy(numbers()), numbers())
    file = io.BytesIO()
    torch.save(numbers(), file)
    assert torch.equal(torch.load(io.BytesIO(file.getvalue())), numbers())


def test_a_card_would_refuse_these():
    with pytest.raises(RuntimeError, match="same device"):
        numbers(4) + torch.ones(4)
    with pytest.raises(TypeError, match="cuda"):
        numbers().numpy()
    with pytest.raises(ValueError, match="cpu tensor"):
        scaled(torch.ones(4))
    assert torch.empty(8, device="cuda").isnan().all()


OPERATORS = {
    "product": lambda x: x.half() @ x.half().t(),
    "einsum": lambda x: torch.einsum("ab,cb->ac", x, x),
    "softmax that widens": lambda x: torch.softmax(x.half(), -1, dtype=torch.float32),
    "mask": lambda x: x.masked_fill(torch.ones_like(x, dtype=torch.bool).triu(1), -math.inf).logsumexp(-1),
    "selection": lambda x: torch.cat([x[x > 0], x[[1, 0]].flatten(), x.topk(2).values.flatten(), x.sort().values[0]]),
    "assignment": lambda x: x.clone().index_put_((torch.tensor([1]),), x[0]).repeat_interleave(2, 0).cumsum(1),
    "out": lambda x: torch.add(x, 1, out=x.new_empty(0)),
    "with a number": lambda x: torch.stack([x % 3, 2 % x, x.fmod(0.5), x.long() & 5, x.long() << 1, x.copysign(-1)]),
    "with a number, in place": lambda x: x.half().remainder_(0.25),
    "gradient of a norm": lambda x: torch.autograd.grad(
        torch.nn.functional.rms_norm(leaf := x.clone().requires_grad_(), [8], x[0]).sum(), leaf
    )[0],
    "fp8": lambda x: x.to(torch.float8_e4m3fn).view(torch.uint8),
    "complex": lambda x: torch.view_as_real(torch.view_as_complex(x.view(4, 4, 2)).conj() * 2),
    "norms": lambda x: torch.nn.functional.rms_norm(torch.nn.functional.layer_norm(x, [8]), [8]),
    "convolution": lambda x: torch.nn.functional.conv1d(x[None], x[None, :, :3]),
    "attention": lambda x: torch.nn.functional.scaled_dot_product_attention(
        *[x[None, None].bfloat16()] * 3, attn_mask=x[:, :4] < 5
    ),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_gives_what_the_cpu_does(name):
    x = torch.randn(4, 8, generator=torch.Generator().manual_seed(1))
    result = OPERATORS[name](x.cuda())
    assert result.is_cuda
    torch.testing.assert_close(result.cpu(), OPERATORS[name](x), atol=1e-2, rtol=1e-2, check_dtype=True)


@pytest.mark.parametrize("set_seed", [torch.cuda.manual_seed, torch.manual_seed])
def test_seeds(set_seed):
    def draws(seed):
        set_seed(seed)
        own = torch.Generator(device="cuda").manual_seed(seed)
        return torch.stack(
            [torch.randn(8, device="cuda"), numbers(8).normal_(), torch.randn(8, device="cuda", generator=own)]
        )

    assert torch.equal(draws(1), draws(1))
    assert (draws(1) != draws(2)).all() and (draws(1)[0] != draws(1)[1]).all()


def test_autograd_through_a_kernel():
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return scaled(x, 3.0)

        @staticmethod
        def backward(context, gradient):
            assert gradient.is_cuda
            return scaled(gradient.contiguous(), 3.0)

    layer = torch.nn.Linear(8, 4)
    on_card, x = copy.deepcopy(layer).cuda(), numbers(8).requires_grad_()
    (on_card(Scale.apply(x)) + x[:4]).sum().backward()
    torch.testing.assert_close(x.grad.cpu(), 3 * layer.weight.sum(0) + (torch.arange(8) < 4))
    half = x.detach().half().requires_grad_()
    half.softmax(0, dtype=torch.float32)[7].backward()
    assert half.grad.dtype == torch.float16 and half.grad[7] > 0
    with torch.autocast("cuda", torch.bfloat16), torch.inference_mode():
        assert on_card(x).dtype == torch.bfloat16


def test_streams_and_events():
    x, side = numbers(), torch.cuda.Stream()
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side and side.cuda_stream != 0
        start.record()
        y = scaled(x)
        end.record()
    end.synchronize()
    assert math.isnan(start.elapsed_time(end))
    assert torch.equal(y, 2 * x)


def test_a_graph_replays_kernels_and_operators():
    x, calls, graph = numbers(), torch.zeros((), device="cuda"), torch.cuda.CUDAGraph()
    scaled(x)
    with torch.cuda.graph(graph):
        y = scaled(scaled(x + 1)) - 1
        calls += 1
    assert calls.item() == 0
    for value in 1, 5:
        x.fill_(value)
        graph.replay()
        assert (y == 4 * (value + 1) - 1).all()
    assert calls.item() == 2


def test_a_persistent_grid_can_be_sized_by_registers():
    kernel = scale_kernel.warmup(numbers(), numbers(), 200, 2.0, BLOCK=128, grid=(1,))
    kernel._init_handles()
    assert 65536 // (kernel.n_regs * 128) >= 1


def test_benchmarks_give_no_time():
    x = numbers()
    assert math.isnan(triton.testing.do_bench(lambda: scaled(x)))
    assert len(triton.testing.do_bench_cudagraph(lambda: scaled(x), quantiles=[0.5, 0.2, 0.8])) == 3


def test_the_autotuner_passes_over_what_cannot_run():
    configs = [triton.Config({"BLOCK": 256}, num_warps=warps) for warps in (64, 4, 8)]
    tuned, x, y = triton.autotune(configs, key=[])(scale_kernel), numbers(), numbers()
    tuned[(1,)](x, y, 200, 4.0)
    assert tuned.best_config.num_warps == 4 and torch.equal(y, 4 * x)


@triton.jit
def product_kernel(a_tiles, b, c, SIZE: tl.constexpr):
    b_tiles = tl.make_tensor_descriptor(b, [SIZE - 8, SIZE], [SIZE, 1], [SIZE, SIZE])
    index = tl.arange(0, SIZE)
    tl.store(c + index[:, None] * SIZE + index, tl.dot(a_tiles.load([0, 0]), b_tiles.load([0, 0])))


def test_tensor_maps_from_the_host_and_from_the_kernel():
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    a, b, c = *torch.randn(2, 64, 64, device="cuda").half(), torch.empty(64, 64, device="cuda")
    product_kernel[(1,)](TensorDescriptor.from_tensor(a, [64, 64]), b, c, 64)
    torch.testing.assert_close(c, a[:, :56].float() @ b[:56].float(), atol=1e-4, rtol=0)


@gluon.jit
def reverse_kernel(source, target):
    index = gl.arange(0, 128, gl.BlockedLayout([1], [32], [4], [0]))
    gl.store(target + 127 - index, gl.load(source + index))


def test_gluon():
    x, y = numbers(128), numbers(128)
    reverse_kernel[(1,)](x, y)
    assert torch.equal(y, x.flip(0))


def test_a_compiled_function_runs():
    assert torch.equal(torch.compile(lambda x: scaled(x) + 1)(numbers()), 2 * numbers() + 1)


def test_another_thread():
    results = []
    thread = threading.Thread(target=lambda: results.append(scaled(numbers()).sum().item()))
    thread.start()
    thread.join()
    assert results == [199 * 200]


def test_a_child_with_a_path_of_its_own(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    subprocess.run([sys.executable, "-c", "import torch; assert torch.ones(2).cuda().sum() == 2"], check=True)
