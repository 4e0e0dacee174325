"""quantize_static and quantize_dynamic, with ONNX Runtime's signatures."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._binary import run, warn
from ._files import model_file, path_argument, scratch_folder, write_samples
from ._flags import (
    choice_flags,
    dynamic_op_types,
    extra_flags,
    selection_flags,
    switch_flags,
    with_own_defaults,
)
from .calibrate import CalibrationDataReader, CalibrationMethod
from .quant_utils import QuantFormat, QuantType

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = [
    "CalibrationDataReader",
    "CalibrationMethod",
    "QuantFormat",
    "QuantType",
    "quantize_dynamic",
    "quantize_static",
]


@with_own_defaults
def quantize_static(
    model_input: str | Path | ModelProto,
    model_output: str | Path,
    calibration_data_reader: CalibrationDataReader | None = None,
    quant_format: QuantFormat = QuantFormat.QDQ,
    op_types_to_quantize: Iterable[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    activation_type: QuantType = QuantType.QInt8,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Iterable[str] | None = None,
    nodes_to_exclude: Iterable[str] | None = None,
    use_external_data_format: bool = False,
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax,
    calibration_providers: Iterable[Any] | None = None,
    extra_options: Mapping[str, Any] | None = None,
    calibration_cache_path: str | Path | None = None,
) -> None:
    """Quantizes weights and activations, calibrated on the reader's samples.

    `per_channel`, `activation_type`, `weight_type` and `calibrate_method` are honoured where they
    are given, and otherwise chosen for the target. extra_options["OnnxquantFlags"] takes any flag
    of `onnxquant static`. Raises OnnxquantError if no model is written.
    """
    if getattr(quant_format, "name", quant_format) != "QDQ":
        warn(f"quant_format={quant_format} has no effect: the model is written as QDQ")
    if any(provider != "CPUExecutionProvider" for provider in calibration_providers or ()):
        warn("calibration_providers has no effect: calibration runs on the CPU")
    flags = [
        *choice_flags(
            weight_type=weight_type,
            activation_type=activation_type,
            calibrate_method=calibrate_method,
        ),
        *switch_flags(per_channel, reduce_range, use_external_data_format),
        *selection_flags(op_types_to_quantize, nodes_to_quantize, nodes_to_exclude),
        *extra_flags(extra_options, calibrate_method),
    ]
    with scratch_folder() as scratch:
        model = model_file(model_input, scratch)
        data = []
        if calibration_data_reader is not None:
            stride = (extra_options or {}).get("CalibStridedMinMax")
            if not write_samples(_read(calibration_data_reader, stride), scratch / "samples"):
                raise ValueError("calibration_data_reader gave no sample; was it read before?")
            data.append(f"--calib={scratch / 'samples'}")
        if calibration_cache_path is not None:
            cache = path_argument(calibration_cache_path)
            if data and not cache.exists():
                run("calibrate", *data, model, cache)
            data.append(f"--stats={cache}")
        run("static", *data, *flags, model, path_argument(model_output))


@with_own_defaults
def quantize_dynamic(
    model_input: str | Path | ModelProto,
    model_output: str | Path,
    op_types_to_quantize: Iterable[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Iterable[str] | None = None,
    nodes_to_exclude: Iterable[str] | None = None,
    use_external_data_format: bool = False,
    extra_options: Mapping[str, Any] | None = None,
) -> None:
    """Quantizes weights now, and activations at run time. Arguments are as for quantize_static.

    With `extra_options={"OnnxquantFlags": "--calib PATH"}`, the result is repaired and verified.
    """
    flags = [
        *choice_flags(weight_type=weight_type),
        *switch_flags(per_channel, reduce_range, use_external_data_format),
        *selection_flags(
            dynamic_op_types(op_types_to_quantize), nodes_to_quantize, nodes_to_exclude
        ),
        *extra_flags(extra_options),
    ]
    with scratch_folder() as scratch:
        run("dynamic", *flags, model_file(model_input, scratch), path_argument(model_output))


def _read(reader: Any, stride: int | None) -> Iterator[Mapping[str, Any]]:
    """A reader written for CalibStridedMinMax gives samples only within the range that is set."""
    if not stride:
        while sample := reader.get_next():
            yield sample
        return
    for start in range(0, len(reader), stride):
        reader.set_range(start_index=start, end_index=min(start + stride, len(reader)))
        yield from _read(reader, None)
