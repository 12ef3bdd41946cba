"""The fa3 adapter fits both forms of that library's interface, and makes its metadata outside the timed call."""

import inspect
import sys
from types import SimpleNamespace

import pytest
from support.program import ROOT

pytestmark = pytest.mark.long


def released(q, k, v, out, seqused_q, seqused_k, page_table, softmax_scale, causal, window_size=(-1, -1), **rest):
    return window_size, rest


def newest(q, k, v, out_=None, seqused_q=None, window_size_left=-1, window_size_right=-1, **rest):
    assert "window_size" not in rest
    return (window_size_left, window_size_right), rest


def with_kvcache(q, k_cache, v_cache, window_size, return_softmax_lse, **rest):
    return window_size, rest


@pytest.mark.parametrize("forward", [released, newest])
@pytest.mark.parametrize("q_lens", [(2, 2), (2, 1)])
def test_the_window_and_the_metadata_reach_the_library(monkeypatch, forward, q_lens):
    monkeypatch.syspath_prepend(ROOT / "src/candidates/python/package")
    import fmha_bench
    import torch
    from fmha_bench.adapters import flash_attention

    made = []
    library = SimpleNamespace(
        _flash_attn_forward=forward if q_lens == (2, 1) else None,
        flash_attn_with_kvcache=with_kvcache,
        get_scheduler_metadata=lambda *sizes, **options: made.append(sizes[:6]) or "metadata",
    )
    monkeypatch.setitem(sys.modules, "flash_attn_interface", library)
    monkeypatch.setattr(flash_attention, "require_gpu", lambda q: None)
    required = [
        name for name, one in inspect.signature(fmha_bench.Problem).parameters.items() if one.default is one.empty
    ]
    sizes = {"batch": 2, "heads": 4, "kv_heads": 1, "sq": 2, "sk": 9, "hd": 8, "hdv": 8, "window": 5, "q_lens": q_lens}
    problem = fmha_bench.Problem(**dict.fromkeys(required) | sizes)
    q, k = torch.zeros(2, 2, 4, 8), torch.zeros(2, 9, 1, 8)
    call = flash_attention.version_3(
        q, k, k, True, torch.tensor(q_lens), torch.tensor([9, 3]), None, None, 0, False, problem
    )
    for _ in range(2):
        window, rest = call()
        assert (window, rest["scheduler_metadata"]) == ((4, 0), "metadata")
    assert made == [(2, 2, 9, 4, 1, 8)]
