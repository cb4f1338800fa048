"""A CUDA graph's semantics on a CPU: operators are recorded once, then replayed without Python."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class EmulatedGraph(TorchDispatchMode):
    """Like a capture, constructing it leaves every existing tensor unchanged."""

    def __init__(self, function):
        super().__init__()
        self.calls, self.snapshots = [], {}
        with self:
            function()
        for storage, snapshot in self.snapshots.values():
            storage.copy_(snapshot)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator is not torch.ops.aten._local_scalar_dense.default, "a host read"
        kwargs = kwargs or {}
        names = [argument.name for argument in operator._schema.arguments]
        values = dict(zip(names, args, strict=False)) | kwargs
        for argument in operator._schema.arguments:
            if argument.alias_info and argument.alias_info.is_write:
                for tensor in tree_leaves(values[argument.name]):
                    storage = tensor.untyped_storage()
                    self.snapshots.setdefault(storage.data_ptr(), (storage, storage.clone()))
        output = operator(*args, **kwargs)
        self.calls.append((operator, args, kwargs, output))
        return output

    @torch.no_grad()
    def replay(self):
        results = {}  # by the id of the tensor that the capture produced

        def resolve(tensor):
            return results.get(id(tensor), tensor)

        for operator, *arguments, output in self.calls:
            args, kwargs = tree_map_only(torch.Tensor, resolve, arguments)
            new_output = operator(*args, **kwargs)
            results.update(zip(map(id, tree_leaves(output)), tree_leaves(new_output), strict=True))
