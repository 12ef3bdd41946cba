"""An adapter tells a library's refusal of a shape from its failure."""

import pytest
from support.program import ROOT


@pytest.mark.parametrize(
    ("error", "is_refusal"),
    [
        (NotImplementedError("MXFP8 takes head dims 64 and 128"), True),
        (AssertionError("pages and top-k are not yet supported together"), True),
        (RuntimeError("this head dim is not supported"), True),
        (RuntimeError("CUDA error: operation not supported"), False),
        (AssertionError("the sums differ"), False),
    ],
)
def test_only_a_refusal_is_unsupported(monkeypatch, error, is_refusal):
    monkeypatch.syspath_prepend(ROOT / "src/candidates/python/package")
    from fmha_bench import Unsupported, adapters

    with pytest.raises(Unsupported if is_refusal else type(error), match=str(error)), adapters.refusals():
        raise error
