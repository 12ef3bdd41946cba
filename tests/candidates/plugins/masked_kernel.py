"""A kernel for test_masks.py. The tuning axis "fault" picks what it does wrong."""

import fmha_bench
import torch

FAULTS = ["", "left + 1", "no chunks", "no mask", "head 0's mask", "no score", "alibi's sign", "dense"]


@fmha_bench.kernel(supports=["band", "chunk", "mask", "score", "alibi", "strides"], tuning={"fault": 0})
def attention(q, k, v, scale, window_left, window_right, chunk, mask, mask_mod, score_mod, alibi_slopes, fault):
    fault = FAULTS[fault]
    if fault == "dense":
        v = v.as_strided(v.shape, v.contiguous().stride())
    q, k, v = (tensor.transpose(1, 2).float() for tensor in (q, k, v))
    logits = q @ k.mT * scale
    batch, head, query, key = torch.meshgrid(*(torch.arange(n, device=q.device) for n in logits.shape), indexing="ij")
    position = query + k.shape[2] - q.shape[2]

    def in_range(left, chunk):
        visible = key >= (0 if left is None else position - left)
        visible &= key <= (key if window_right is None else position + window_right)
        return visible & (key // chunk == position // chunk) if chunk else visible

    visible = in_range(window_left + 1 if fault == "left + 1" else window_left, None if fault == "no chunks" else chunk)
    if mask_mod:
        assert (mask.bool() == in_range(window_left, chunk) & mask_mod(batch, head, query, key)).all()
    if mask_mod and fault != "no mask":
        visible &= mask_mod(batch, head * (fault != "head 0's mask"), query, key)
    if score_mod and fault != "no score":
        logits = score_mod(logits, batch, head, query, key)
    if alibi_slopes is not None:
        logits -= alibi_slopes[head] * (position - key).abs() * (-1 if fault == "alibi's sign" else 1)
    logits = logits.masked_fill(~visible, -torch.inf)
    o = logits.softmax(-1).nan_to_num() @ v.where(visible.any(2)[..., None], 0)
    o = o.bfloat16().masked_fill(o.isnan(), torch.nan)  # PyTorch rounds a NaN to the bits that mean "unwritten"
    return o.transpose(1, 2), logits.logsumexp(-1)
