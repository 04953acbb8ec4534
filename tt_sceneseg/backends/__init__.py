"""The small set of ops that layers are written against, once for ttnn and once for torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tt_sceneseg.backends.base import Backend

_on_host: ContextVar["Backend | None"] = ContextVar("on_host", default=None)


@contextmanager
def emulating(backend: "Backend | None" = None) -> Iterator[None]:
    """Inside, torch's tensors are rounded as a device would round them."""
    from tt_sceneseg.backends.emulated import EmulatedBackend

    token = _on_host.set(backend or _on_host.get() or EmulatedBackend())
    try:
        yield
    finally:
        _on_host.reset(token)


def backend_of(tensor: Any) -> "Backend":
    """The backend on which a tensor lives, so that a layer needs no device argument."""
    import torch

    if isinstance(tensor, torch.Tensor):
        from tt_sceneseg.backends.torch_cpu import TorchBackend

        return _on_host.get() or TorchBackend()
    if isinstance(tensor, torch.fx.Proxy):  # the call is being recorded as a graph
        return tensor.tracer  # type: ignore[return-value]
    from tt_sceneseg.backends.ttnn_device import TtnnBackend

    return TtnnBackend(tensor.device())
