"""quant_pre_process, with ONNX Runtime's signature."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._binary import run, warn
from ._files import model_file, path_argument, scratch_folder

if TYPE_CHECKING:
    from onnx import ModelProto

_INT_MAX = 2**31 - 1
_SIZE_THRESHOLD = 1024


def quant_pre_process(
    input_model: str | Path | ModelProto | None = None,
    output_model_path: str | Path | None = None,
    skip_optimization: bool = False,
    skip_onnx_shape: bool = False,
    skip_symbolic_shape: bool = False,
    auto_merge: bool = False,
    int_max: int = _INT_MAX,
    guess_output_rank: bool = False,
    verbose: int = 0,
    save_as_external_data: bool = False,
    all_tensors_to_one_file: bool = False,
    external_data_location: str | None = None,
    external_data_size_threshold: int = _SIZE_THRESHOLD,
    **deprecated_kwargs: Any,
) -> None:
    """Infers shapes, folds constants and cleans up. Quantizing does all this by itself."""
    if input_model is None:
        input_model = deprecated_kwargs.pop("input_model_path", None)
    if input_model is None or output_model_path is None:
        raise ValueError("input_model and output_model_path are required")
    for name in deprecated_kwargs:
        warn(f"{name} has no effect: there is no such argument")
    # The binary has ONNX Runtime's flags, and warns of those that it cannot honour.
    given = {
        "--skip_optimization=true": skip_optimization,
        "--skip_onnx_shape=true": skip_onnx_shape,
        "--skip_symbolic_shape=true": skip_symbolic_shape,
        "--auto_merge": auto_merge,
        f"--int_max={int_max}": int_max != _INT_MAX,
        "--guess_output_rank": guess_output_rank,
        f"--verbose={verbose:d}": verbose,
        "--save_as_external_data": save_as_external_data,
        "--all_tensors_to_one_file": all_tensors_to_one_file,
        f"--external_data_location={external_data_location}": external_data_location,
        f"--external_data_size_threshold={external_data_size_threshold}": (
            external_data_size_threshold != _SIZE_THRESHOLD
        ),
    }
    flags = [flag for flag, is_given in given.items() if is_given]
    with scratch_folder() as scratch:
        run(
            "preprocess", *flags, model_file(input_model, scratch), path_argument(output_model_path)
        )
