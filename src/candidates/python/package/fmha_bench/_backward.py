"""The backward pass of a function that has only a forward one, through PyTorch's autograd."""

from collections.abc import Callable
from typing import Any

from . import Unsupported
from .adapters import refusals


def by_autograd(forward: Callable[[], Any], inputs: list[Any], d_o: Any) -> Callable[[], Any]:
    """Runs `forward` once, and returns the function that gives the gradients of `inputs`. Only that is timed."""
    import torch

    with torch.enable_grad():
        for tensor in inputs:
            tensor.requires_grad_()
        try:
            result = forward()
        except (RuntimeError, BufferError) as error:
            if "grad" not in str(error) and "automatic differentiation" not in str(error):
                raise
            raise Unsupported(f"PyTorch cannot differentiate it: {str(error).splitlines()[0]}") from error
    o = result[0] if isinstance(result, tuple | list) else result
    if getattr(o, "grad_fn", None) is None:
        raise Unsupported("PyTorch cannot differentiate the O that it returns, and it has no parameter 'do'")

    def backward() -> Any:
        # Autograd's own thread would not allocate from the pool of the graph that is being captured.
        with torch.autograd.set_multithreading_enabled(False), refusals():
            return torch.autograd.grad(o, inputs, d_o, retain_graph=True, materialize_grads=True)

    return backward
