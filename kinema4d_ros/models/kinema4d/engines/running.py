"""Runs engines on torch's own CUDA tensors and stream, with no copy through the host."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kinema4d_ros.core.errors import SetupError
from kinema4d_ros.models.kinema4d.denoiser import Denoiser
from kinema4d_ros.models.kinema4d.engines.cache import EngineCache
from kinema4d_ros.models.kinema4d.subgraphs import Blocks, Head, Stem


class EngineRunner:
    """Runs one subgraph's engine. The engines run one after another, so they share the `scratch` bytes."""

    def __init__(self, api: Any, engine: Any, kind: Any, scratch: Tensor, keep_alive: Sequence[Any]) -> None:
        self._engine, self._kind, self._scratch, self._keep_alive = engine, kind, scratch, keep_alive
        self._types = {api.DataType.FLOAT: torch.float32, api.DataType.BF16: torch.bfloat16}
        self._context = engine.create_execution_context(api.ExecutionContextAllocationStrategy.USER_MANAGED)
        if self._context is None:
            raise SetupError("TensorRT could not set an engine up: free some GPU memory.")
        self._context.set_device_memory(scratch.data_ptr(), scratch.numel())

    def __call__(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        """Run the engine, with the inputs and outputs of the subgraph's torch module."""
        device = self._scratch.device
        torch.cuda.set_device(device)  # each thread has its own current device
        bound = {name: tensor.contiguous() for name, tensor in zip(self._kind.inputs, inputs, strict=True)}
        for name in self._kind.outputs:
            shape, dtype = self._layout(name)
            bound[name] = torch.empty(shape, dtype=dtype, device=device)
        for name, tensor in bound.items():
            # TensorRT is given only an address, and would read past a tensor of another layout.
            if (tuple(tensor.shape), tensor.dtype) != self._layout(name) or tensor.device != device:
                raise SetupError(
                    f"The engine takes {name} as {self._layout(name)} on {device}: build it again."
                )
            if not self._context.set_tensor_address(name, tensor.data_ptr()):
                raise SetupError(f"TensorRT refused the tensor {name}: build the engines again.")
        if not self._context.execute_async_v3(torch.cuda.current_stream(device).cuda_stream):
            raise SetupError("TensorRT could not run an engine: see its log, or use the runtime torch.")
        outputs = tuple(bound[name] for name in self._kind.outputs)
        return outputs if len(outputs) > 1 else outputs[0]

    def _layout(self, name: str) -> tuple[tuple[int, ...], torch.dtype]:
        return tuple(self._engine.get_tensor_shape(name)), self._types[self._engine.get_tensor_dtype(name)]


def engine_denoiser(cache: EngineCache, device: torch.device) -> Denoiser:
    """Build a Denoiser from engines that the cache has verified."""
    torch.cuda.set_device(device.index or 0)  # TensorRT works on the current device
    api = cache.backend.api
    logger = api.Logger(api.Logger.WARNING)
    runtime, engines = api.Runtime(logger), {}
    for name in cache.network.names:
        engines[name] = runtime.deserialize_cuda_engine(cache.path(name).read_bytes())
        if engines[name] is None:
            raise SetupError(
                f"TensorRT cannot load {cache.path(name)}: free GPU memory, or delete it and build again."
            )
    scratch_bytes = max(engine.device_memory_size_v2 for engine in engines.values())
    scratch = torch.empty(max(scratch_bytes, 1), dtype=torch.uint8, device=device)
    runners = {
        name: EngineRunner(
            api, engine, {"stem": Stem, "head": Head}.get(name, Blocks), scratch, (runtime, logger)
        )
        for name, engine in engines.items()
    }
    return Denoiser(runners, cache.network.rotation.to(device))
