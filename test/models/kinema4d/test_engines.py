import ctypes
import importlib
from types import SimpleNamespace

import onnxruntime
import pytest
import torch

from kinema4d_ros import VideoOptions
from kinema4d_ros.core.errors import SetupError
from kinema4d_ros.models.kinema4d.denoiser import Denoiser, Network
from kinema4d_ros.models.kinema4d.engines import backends, building
from kinema4d_ros.models.kinema4d.engines.cache import EngineCache
from kinema4d_ros.models.kinema4d.engines.checking import check_engines, checked_denoiser
from kinema4d_ros.models.kinema4d.engines.export import export_subgraph
from kinema4d_ros.models.kinema4d.runtimes import torch_denoiser
from kinema4d_ros.models.kinema4d.sources import find_sources
from kinema4d_ros.models.kinema4d.weights import Weights

CPU = torch.device("cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def network_of(checkpoint, dtype):
    return Network(Weights(find_sources(str(checkpoint), VideoOptions())), dtype)


@pytest.fixture(scope="class")
def exported(tiny, tmp_path_factory):
    """In fp32, with a piece for each block, so that the chain has a middle."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("subgraphs", "denoiser"):
            patch.setattr(f"kinema4d_ros.models.kinema4d.{module}.BLOCKS_PER_SUBGRAPH", 1)
        network, folder = network_of(tiny / "a", torch.float32), tmp_path_factory.mktemp("onnx")
        for name in network.names:
            export_subgraph(network, name, folder / f"{name}.onnx")
        yield network, {name: onnxruntime.InferenceSession(folder / f"{name}.onnx") for name in network.names}


@pytest.mark.lengthy
class TestExported:
    def test_the_chained_pieces_match_torch_under_onnxruntime(self, exported):
        network, sessions = exported

        def runner(session):
            def run(*inputs):
                given = {
                    node.name: tensor.numpy()
                    for node, tensor in zip(session.get_inputs(), inputs, strict=True)
                }
                outputs = tuple(map(torch.from_numpy, session.run(None, given)))
                return outputs if len(outputs) > 1 else outputs[0]

            return run

        inputs = network.trial_inputs(CPU)
        ours = Denoiser({name: runner(session) for name, session in sessions.items()}, network.rotation)(
            *inputs
        )
        assert (len(sessions), ours.std() > 0.5) == (4, True)
        assert (ours - torch_denoiser(network, CPU, False)(*inputs)).abs().max() < 1e-4

    def test_tensors_are_bound_by_address_and_a_wrong_engine_fails_its_check(
        self, exported, tmp_path, monkeypatch
    ):
        """No engine can run here, so onnxruntime stands behind TensorRT's calls, on host addresses."""
        network, sessions = exported
        real = backends.find_backend("sm89", CPU)
        api = SimpleNamespace(**vars(real.api))
        api.Runtime = lambda logger: SimpleNamespace(
            deserialize_cuda_engine=lambda blob: StandIn(real.api, sessions[blob.decode()])
        )
        monkeypatch.setattr(backends.TensorRTBackend, "api", api)
        for name, answer in {
            "set_device": None,
            "current_stream": SimpleNamespace(cuda_stream=0),
            "mem_get_info": (1, 3),
        }.items():
            monkeypatch.setattr(torch.cuda, name, lambda device, answer=answer: answer)
        cache = EngineCache(str(tmp_path), network, real)
        for name in network.names:
            cache.path(name).write_text(name)
        assert check_engines(cache, CPU)[1].error < 1e-5
        cache.path("blocks01").write_text("blocks00")
        with pytest.raises(SetupError, match="differ from torch"):
            check_engines(cache, CPU)


class StandIn:
    """An engine and its context. Each name must also be on TensorRT's own class."""

    device_memory_size_v2 = 64

    def __init__(self, api, session):
        assert all(
            hasattr(api.ICudaEngine, n) or hasattr(api.IExecutionContext, n)
            for n in vars(StandIn)
            if n[0] != "_"
        )
        self._float, self._session, self._tensors = api.DataType.FLOAT, session, {}
        self._shapes = {node.name: node.shape for node in (*session.get_inputs(), *session.get_outputs())}

    def create_execution_context(self, strategy):
        return self

    def set_device_memory(self, address, size):
        assert size >= self.device_memory_size_v2

    def get_tensor_shape(self, name):
        return self._shapes[name]

    def get_tensor_dtype(self, name):
        return self._float

    def set_tensor_address(self, name, address):
        memory = (ctypes.c_float * torch.Size(self._shapes[name]).numel()).from_address(address)
        self._tensors[name] = torch.frombuffer(memory, dtype=torch.float32).view(self._shapes[name]).numpy()
        return True

    def execute_async_v3(self, stream):
        given = {node.name: self._tensors[node.name] for node in self._session.get_inputs()}
        for node, result in zip(self._session.get_outputs(), self._session.run(None, given), strict=True):
            self._tensors[node.name][:] = result
        return True


@pytest.mark.slow
def test_engines_are_built_kept_and_rebuilt_when_damaged_or_stale(tiny, tmp_path, command, monkeypatch):
    build = (
        "engine",
        "build",
        "--base",
        tiny / "base",
        "--model",
        tiny / "b",
        "--out",
        tmp_path,
        "--target",
        "sm89",
    )
    status, said = command(*build)
    engines = sorted(tmp_path.glob("*.engine"))
    assert (status, "3 are new" in said, len(engines)) == (0, True, 3), said
    assert all(engine.stat().st_size > 10_000 for engine in engines)
    assert not list(tmp_path.glob(".*"))

    backend = backends.find_backend("sm89", CPU)
    cache = EngineCache(str(tmp_path), network_of(tiny / "b", torch.bfloat16), backend)
    cache.path("head").write_bytes(cache.path("head").read_bytes()[:-1] + b"!")
    assert [cache.fault(name) for name in cache.network.names] == ["", "", "is damaged"]
    assert (building.build_engines(cache), building.build_engines(cache)) == (["head"], [])
    for checkpoint, dtype, target in (
        ("a", torch.bfloat16, "sm89"),
        ("b", torch.float32, "sm89"),
        ("b", torch.bfloat16, "sm86"),
    ):
        other = EngineCache(
            str(tmp_path), network_of(tiny / checkpoint, dtype), backends.find_backend(target, CPU)
        )
        assert "other weights" in other.fault("stem")

    monkeypatch.setattr(building, "export_subgraph", lambda network, name, path: path.write_text("no ONNX"))
    with pytest.raises(SetupError, match="could not build stem"):
        building.build_engine(other, "stem")
    assert sorted(tmp_path.glob("*.engine")) == engines


@pytest.mark.skipif(
    importlib.util.find_spec("tensorrt") is not None, reason="needs a GPU machine without tensorrt"
)
@pytest.mark.parametrize(("target", "named"), [("sm90", "pip install tensorrt-cu13"), ("", "--target")])
def test_a_target_that_cannot_be_built_names_the_fix(target, named):
    with pytest.raises(SetupError, match=named):
        backends.find_backend(target, CPU)


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_engines_on_the_gpu_match_torch_on_the_cpu(tiny, tmp_path, dtype):
    gpu, exact, network = (
        torch.device("cuda:0"),
        network_of(tiny / "b", torch.float32),
        network_of(tiny / "b", dtype),
    )
    expected = torch_denoiser(exact, CPU, False)(*exact.trial_inputs(CPU))
    velocity = checked_denoiser(network, gpu, str(tmp_path), may_build=True)(*network.trial_inputs(gpu))
    assert velocity.is_cuda
    assert (velocity.cpu() - expected).norm() < 0.05 * expected.norm()


@needs_gpu
@pytest.mark.parametrize("offload", [False, True])
def test_torch_on_the_gpu_matches_torch_on_the_cpu(tiny, offload):
    gpu, exact, network = (
        torch.device("cuda:0"),
        network_of(tiny / "b", torch.float32),
        network_of(tiny / "b", torch.bfloat16),
    )
    expected = torch_denoiser(exact, CPU, False)(*exact.trial_inputs(CPU))
    velocity = torch_denoiser(network, gpu, offload)(*network.trial_inputs(gpu))
    assert (velocity.cpu() - expected).norm() < 0.05 * expected.norm()
