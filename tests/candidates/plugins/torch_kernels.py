"""A forward function that PyTorch can differentiate, a backward one, and one that is neither."""

import torch


def weights(q, k, scale, diagonal):
    scores = torch.einsum("bqhd,bkhd->bhqk", q.float(), k.float().repeat_interleave(q.shape[2] // k.shape[2], 2))
    visible = torch.ones_like(scores, dtype=torch.bool)
    return (scores * scale).masked_fill(~(visible if diagonal is None else visible.tril(diagonal)), -torch.inf)


def attention(q, k, v, scale, diagonal):
    values = v.float().repeat_interleave(q.shape[2] // k.shape[2], 2)
    return torch.einsum("bhqk,bkhd->bqhd", weights(q, k, scale, diagonal).softmax(-1), values).to(q.dtype)


def detached(q, k, v, scale, diagonal):
    return attention(q, k, v, scale, diagonal).detach()


def gradients(q, k, v, do, out, lse, dv, scale, diagonal):
    p = (weights(q, k, scale, diagonal) - lse[..., None]).exp()
    d = (do.float() * out).sum(-1).transpose(1, 2)[..., None]
    ds = scale * p * (torch.einsum("bqhd,bkhd->bhqk", do.float(), v.float()) - d)
    dv.copy_(torch.einsum("bhqk,bqhd->bkhd", p, do.float()))
    dq, dk = torch.einsum("bhqk,bkhd->bqhd", ds, k.float()), torch.einsum("bhqk,bqhd->bkhd", ds, q.float())
    return dq.to(q.dtype), dk.to(q.dtype)
