"""The small set of ops that layers are written against, once for ttnn and once for torch."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tt_sceneseg.backends.base import Backend


def backend_of(tensor: Any) -> "Backend":
    """The backend on which a tensor lives, so that a layer needs no device argument."""
    import torch

    if isinstance(tensor, torch.Tensor):
        from tt_sceneseg.backends.torch_cpu import TorchBackend

        return TorchBackend()
    if isinstance(tensor, torch.fx.Proxy):  # the call is being recorded as a graph
        return tensor.tracer  # type: ignore[return-value]
    from tt_sceneseg.backends.ttnn_device import TtnnBackend

    return TtnnBackend(tensor.device())
