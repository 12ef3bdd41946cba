"""The flashmla adapter gives each release of that library what it can read. A mock in NumPy stands for the library."""

import os
import sys
from pathlib import Path

import pytest
from support.program import ROOT, statuses

MOCK = """
import torch
from support import deepseek

def get_mla_metadata():
    return object(), None

def flash_mla_with_kvcache(q, k_cache, block_table, cache_seqlens, head_dim_v, tile_scheduler_metadata, softmax_scale,
                           is_fp8_kvcache, indices, attn_sink, extra_k_cache, extra_indices_in_kvcache, {more}):
    caches = (k_cache, indices), (extra_k_cache, extra_indices_in_kvcache)
    lists = [(deepseek.unpack(cache.cpu().numpy()), at.cpu().numpy()) for cache, at in caches]
    o, lse = deepseek.attention(q.float().cpu().numpy(), lists, attn_sink.cpu().numpy())
    return torch.tensor(o.astype("f")).to(q), torch.tensor(lse).to(q.device)
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("more", "expected", "advice"),
    [
        ("", ["pass", "unsupported"], "install a newer one"),
        ("enable_batch_invariant=False", ["unsupported", "pass"], "commit 9241ae3"),
    ],
    ids=["9241ae3", "2026-09-30"],
)
def test_a_release_runs_its_own_caches_and_declines_the_others(bench, monkeypatch, more, expected, advice):
    Path("flash_mla.py").write_text(MOCK.format(more=more))
    # By its own name the adapter declines a simulator, since the library has no PTX.
    Path("as_plugin.py").write_text("from fmha_bench.adapters.flash_mla import attention")
    monkeypatch.setenv("FMHA_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (Path.cwd(), ROOT / "tests"))))
    problems = ("--model", "flashmla-v4-flash,flashmla-v4.1", "--phase", "decode", "--batch", 1, "--sk", 200)
    results = bench.results(*problems, "--kernel", "as_plugin.py", "--device", "sim:sm100", "--inputs", "gauss")
    assert statuses(results) == expected
    assert advice in results[expected.index("unsupported")]["reason"]
