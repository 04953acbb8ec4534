"""The small set of ops that layers are written against, once for ttnn and once for torch.

base.py describes a backend. torch and ttnn are slow to import, so this module imports neither until it must.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tt_sceneseg.backends.base import Backend

# The backend of torch's tensors, where that is not plain torch.
_host_backend: ContextVar["Backend | None"] = ContextVar("host_backend", default=None)


@contextmanager
def emulating(backend: "Backend | None" = None) -> Iterator[None]:
    """Round torch's tensors as a device would round them, inside this block.

    Without `backend`, the emulation of an enclosing block carries on, and otherwise the usual one is used.
    """
    from tt_sceneseg.backends.emulated import EmulatedBackend

    token = _host_backend.set(backend or _host_backend.get() or EmulatedBackend())
    try:
        yield
    finally:
        _host_backend.reset(token)


def backend_of(tensor: Any) -> "Backend":
    """Return the backend on which a tensor lives, so that a layer needs no device argument."""
    import torch

    if isinstance(tensor, torch.Tensor):
        from tt_sceneseg.backends.torch_cpu import TorchBackend

        return _host_backend.get() or TorchBackend()
    if isinstance(tensor, torch.fx.Proxy):  # the call is being recorded as a graph
        return tensor.tracer  # type: ignore[return-value]
    from tt_sceneseg.backends.ttnn_device import TtnnBackend

    return TtnnBackend(tensor.device())
