"""A CUDA graph's rules on a CPU: operations are recorded once, and replayed without the Python."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_READS = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "repeat_interleave")


def waits(operation, args):
    """Whether this operation makes a host wait for its GPU."""
    name = operation.overloadpacket.__name__
    indices = args[1] if name.startswith("index") and isinstance(args[1], list) else []
    has_mask = any(each is not None and each.dtype == torch.bool for each in indices)
    return has_mask or name in _READS or "unique" in name


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self._from_host = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        assert not waits(operation, args), f"{name} waits for the GPU"
        sent = any(each is own for each in tree_leaves(args) for own in self._from_host)
        assert not sent or name == "fill_", f"{name} takes a tensor from the host"
        result = operation(*args, **kwargs)
        if name == "lift_fresh":
            self._from_host.append(result)
        # Detached, since a later operation may change a tensor's shape in place.
        self.operations.append(
            tree_map_only(torch.Tensor, torch.Tensor.detach, (operation, args, kwargs, result))
        )
        return result

    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    def replay(self):
        for operation, args, kwargs, result in self.operations:
            if operation.is_view or torch.Tag.inplace_view in operation.tags:
                continue
            found = operation(*tree_map_only(torch.Tensor, _unwatched, args), **kwargs)
            for place, each in zip(tree_leaves(result), tree_leaves(found), strict=True):
                if isinstance(place, torch.Tensor) and place.data_ptr() != each.data_ptr():
                    _unwatched(place).copy_(each)


def _unwatched(tensor):
    return tensor.data


def capture(work, device):
    with torch.random.fork_rng(), Recording() as recording:
        result = work()
    return recording.replay, result
