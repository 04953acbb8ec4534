"""What a launch's tensors hold, so that it can be run again from the same start."""

from collections.abc import Sequence

from tt_sceneseg.hardware.formats import Tensor


class Contents:
    """A copy of some tensors on the host."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        import ttnn

        distinct = {id(tensor): tensor for tensor in tensors}
        self._copies = [(tensor, ttnn.from_device(tensor)) for tensor in distinct.values()]

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for tensor, _copy in self._copies]

    def keep_only(self, tensors: Sequence[Tensor]) -> None:
        self._copies = [(tensor, copy) for tensor, copy in self._copies if any(tensor is kept for kept in tensors)]

    def restore(self) -> None:
        import ttnn

        for tensor, copy in self._copies:
            ttnn.copy_host_to_device_tensor(copy, tensor)

    def bits(self) -> list[bytes]:
        """Return the values of each tensor. The padding of its tiles is left out, since that may hold anything."""
        import torch
        import ttnn

        values = (ttnn.to_torch(copy).contiguous().reshape(-1) for _tensor, copy in self._copies)
        return [tensor.view(torch.uint8).numpy().tobytes() for tensor in values]
