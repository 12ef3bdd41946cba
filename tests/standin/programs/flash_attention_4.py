"""One case of FlashAttention-4 against PyTorch, as a script for a card: flash_attention_4.py CASE"""

import sys

import torch
from flash_attn.cute import flash_attn_func, flash_attn_varlen_func

CASES = {
    "forward": {"sq": 256, "sk": 384, "causal": True},
    "decode": {"sq": 1, "sk": 1000, "heads": 8, "splits": 3},
    "hd256": {"sq": 256, "sk": 512, "hd": 256, "hdv": 256},
    "mla": {"sq": 2, "sk": 256, "heads": 128, "hd": 64, "hdv": 512, "latent": True},
    "backward": {"sq": 256, "sk": 256, "causal": True, "backward": True},
}


def reference(q, k, v, qv, causal, scale):
    scores = torch.einsum("bqhd,bkd->bhqk", q, k[:, :, 0])
    if qv is not None:
        scores = scores + torch.einsum("bqhd,bkd->bhqk", qv, v[:, :, 0])
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores).bool().triu(k.shape[1] - q.shape[1] + 1), -torch.inf)
    return torch.einsum("bhqk,bkd->bqhd", (scores * scale).softmax(-1), v[:, :, 0])


def compare(name, found, expected):
    error = ((found.float() - expected).norm() / expected.norm()).item()
    print(f"{name}: relative error {error:.4f}")
    assert error < 0.01, name


def run(sq, sk, heads=2, hd=128, hdv=128, causal=False, splits=1, latent=False, backward=False):
    def tensor(*shape):
        return torch.randn(1, *shape, device="cuda", dtype=torch.bfloat16, requires_grad=backward)

    q, k, v = tensor(sq, heads, hd), tensor(sk, 1, hd), tensor(sk, 1, hdv)
    qv = tensor(sq, heads, hdv) if latent else None
    scale = (hd + hdv * latent) ** -0.5
    o, _ = flash_attn_func(q, k, v, qv=qv, softmax_scale=scale, causal=causal, num_splits=splits)
    expected = reference(q.float(), k.float(), v.float(), qv.float() if latent else None, causal, scale)
    compare("o", o, expected)
    if backward:
        do = torch.randn_like(o)
        gradients = torch.autograd.grad(o, (q, k, v), do), torch.autograd.grad(expected, (q, k, v), do.float())
        for name, found, wanted in zip(("dq", "dk", "dv"), *gradients, strict=True):
            compare(name, found, wanted.float())


def run_packed(q_ends=(0, 100, 300), k_ends=(0, 150, 400), hd=64):
    q, k, v = (torch.randn(ends[-1], 1, hd, device="cuda", dtype=torch.bfloat16) for ends in (q_ends, k_ends, k_ends))
    cu_q, cu_k = (torch.tensor(ends, device="cuda", dtype=torch.int32) for ends in (q_ends, k_ends))
    o, _ = flash_attn_varlen_func(q, k, v, cu_seqlens_q=cu_q, cu_seqlens_k=cu_k, causal=True)
    for queries, keys in zip(map(slice, q_ends, q_ends[1:]), map(slice, k_ends, k_ends[1:]), strict=True):
        parts = (part[None].float() for part in (q[queries], k[keys], v[keys]))
        compare("o", o[None, queries], reference(*parts, None, True, hd**-0.5))


if __name__ == "__main__":
    torch.manual_seed(0)
    if sys.argv[1] == "packed":
        run_packed()
    else:
        run(**CASES[sys.argv[1]])
