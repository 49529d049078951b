"""Implements `kinema4d engine`."""

from pathlib import Path
from typing import Annotated

import typer

from kinema4d_ros.cli.video import Checkpoint, with_video_options
from kinema4d_ros.models.options import VideoOptions

app = typer.Typer(no_args_is_help=True, help="TensorRT engines for the Kinema4D model.")


@app.command()
@with_video_options("base", "lora", "dtype", "device")
def build(
    options: VideoOptions,
    model: Checkpoint = "kinema4d",
    out: Annotated[
        Path | None, typer.Option(help="By default the user's cache, where the model looks.")
    ] = None,
    target: Annotated[str, typer.Option(help="Such as sm89; by default this machine's GPU.")] = "",
) -> None:
    """Export the denoiser to ONNX and build its engines. Whole ones are kept, so a stopped build resumes."""
    from kinema4d_ros.core.errors import require_extra
    from kinema4d_ros.formats.outputs import require_folder
    from kinema4d_ros.models.registry import checkpoint_of

    if out:
        require_folder(out.expanduser())
    checkpoint = checkpoint_of(model)
    require_extra("tensorrt", "onnx", "onnxscript")
    from kinema4d_ros.models.kinema4d.denoiser import Network
    from kinema4d_ros.models.kinema4d.engines.backends import find_backend, local_target
    from kinema4d_ros.models.kinema4d.engines.building import build_engines
    from kinema4d_ros.models.kinema4d.engines.cache import EngineCache
    from kinema4d_ros.models.kinema4d.engines.checking import check_engines
    from kinema4d_ros.models.kinema4d.generator import choose_device, choose_dtype
    from kinema4d_ros.models.kinema4d.sources import find_sources
    from kinema4d_ros.models.kinema4d.weights import Weights

    device = choose_device(options.device)
    backend = find_backend(target, device)
    network = Network(Weights(find_sources(checkpoint, options)), choose_dtype(options.dtype, for_gpu=True))
    cache = EngineCache(str(out or ""), network, backend)
    built = build_engines(cache)
    print(f"{len(network.names)} engines for {backend.target} are in {cache.folder}; {len(built)} are new.")
    if local_target(device) != backend.target:
        print(
            "They have not been run, for want of that GPU. The model checks them against torch when it loads."
        )
        return
    step = check_engines(cache, device)[1]
    print(
        f"One step: {step.error:.2%} off torch, {step.seconds:.2f} s, "
        f"{step.memory / 1e9:.1f} GB of GPU memory."
    )
