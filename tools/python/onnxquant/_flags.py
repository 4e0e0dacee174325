"""Translates ONNX Runtime's arguments into flags of the binary."""

from __future__ import annotations

import functools
import inspect
import shlex
from collections.abc import Iterable, Mapping
from typing import Any, Callable, TypeVar, cast

from ._binary import warn

_Function = TypeVar("_Function", bound=Callable[..., None])

_BYTE_TYPES = {"QInt8": "int8", "QUInt8": "uint8"}
_CHOICES = {
    "weight_type": ("--weights", _BYTE_TYPES),
    "activation_type": ("--activations", _BYTE_TYPES),
    "calibrate_method": (
        "--method",
        {"MinMax": "minmax", "Entropy": "entropy", "Percentile": "percentile"},
    ),
}

_FOLLOWS_TARGET = "it follows from the target, as in {'OnnxquantFlags': '--target tensorrt'}"
# For each key of extra_options: the setting that onnxquant meets, and why it meets no other.
_FIXED_OPTIONS = {
    "ActivationRestrictedAsymmetric": (False, _FOLLOWS_TARGET),
    "ActivationSymmetric": (False, _FOLLOWS_TARGET),
    "AddQDQPairToWeight": (False, "weights are always stored as integers"),
    "CalibMovingAverage": (False, "ranges come from all samples alike"),
    "CalibPercentile": (None, "it is for calibrate_method=CalibrationMethod.Percentile"),
    "CalibTensorRangeSymmetric": (False, _FOLLOWS_TARGET),
    "DedicatedQDQPair": (False, _FOLLOWS_TARGET),
    "EnableSubgraph": (True, "subgraphs are always quantized"),
    "ForceQuantizeNoInputCheck": (False, _FOLLOWS_TARGET),
    "MatMulConstBOnly": (True, _FOLLOWS_TARGET),
    "OpTypesToExcludeOutputQuantization": (False, _FOLLOWS_TARGET),
    "QDQKeepRemovableActivations": (False, _FOLLOWS_TARGET),
    "SmoothQuant": (False, "--effort decides how weights and ranges are tuned"),
    "TensorQuantOverrides": (False, "a config file sets ranges for single nodes"),
    "UseQDQContribOps": (False, "the opset is raised instead, where a type needs that"),
    "WeightSymmetric": (True, "it follows from the weights' type"),
}
# These bound ONNX Runtime's memory. The binary's does not grow with the samples.
_MEMORY_OPTIONS = ("CalibMaxIntermediateOutputs", "CalibStridedMinMax")


def with_own_defaults(function: _Function) -> _Function:
    """Passes None for a choice that the caller leaves out, so that the binary makes it.

    The signature keeps ONNX Runtime's defaults, which give slower and less accurate models.
    `optimize_model`, which its older releases take, is accepted too.
    """
    signature = inspect.signature(function)
    left_open = [name for name in ("per_channel", *_CHOICES) if name in signature.parameters]

    @functools.wraps(function)
    def call(*args: Any, optimize_model: bool = True, **kwargs: Any) -> None:
        given = signature.bind(*args, **kwargs).arguments
        if not optimize_model:
            warn("optimize_model=False has no effect: the model is always simplified first")
        function(**{**dict.fromkeys(left_open), **given})

    return cast(_Function, call)


def choice_flags(**choices: object) -> list[str]:
    """Goes by a member's name, so that ONNX Runtime's own enums work too."""
    flags = []
    for argument, member in choices.items():
        if member is None:
            continue
        flag, values = _CHOICES[argument]
        name = getattr(member, "name", str(member))
        if name not in values:
            raise ValueError(f"{argument}={name} is not supported: use {' or '.join(values)}")
        flags.append(f"{flag}={values[name]}")
    return flags


def switch_flags(per_channel: bool | None, reduce_range: bool, external_data: bool) -> list[str]:
    switches = {
        "--per-tensor": per_channel is not None and not per_channel,
        "--reduce-range": reduce_range,
        "--external-data": external_data,
    }
    return [flag for flag, is_on in switches.items() if is_on]


def selection_flags(
    op_types: Iterable[str] | None, nodes: Iterable[str] | None, excluded: Iterable[str] | None
) -> list[str]:
    """As in ONNX Runtime, a node must be among both the types and the names."""
    flags = [f"--include={name}" for name in _names(nodes)]
    if types := ",".join(_names(op_types)):
        flags.append(f"--exclude=not:op:{types}" if flags else f"--include=op:{types}")
    flags += [f"--exclude={name}" for name in _names(excluded)]
    return [*flags, "--allow-unmatched"] if flags else []


def dynamic_op_types(op_types: Iterable[str] | None) -> list[str]:
    """ONNX Runtime's dynamic quantizer turns each Gemm into a MatMul before it selects."""
    types = _names(op_types)
    return [*types, "Gemm"] if "MatMul" in types else types


def _names(names: Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def extra_flags(extra_options: Mapping[str, Any] | None, method: object = None) -> list[str]:
    flags: list[str] = []
    for key, value in (extra_options or {}).items():
        if value is None or key in _MEMORY_OPTIONS:
            continue
        if key == "OnnxquantFlags":
            flags += shlex.split(value) if isinstance(value, str) else map(str, value)
        elif key == "CalibPercentile" and getattr(method, "name", method) == "Percentile":
            flags.append(f"--percentile={value}")
        else:
            met, reason = _FIXED_OPTIONS.get(key, (None, "onnxquant has no such setting"))
            if bool(value) != met:
                warn(f"extra_options[{key!r}] has no effect: {reason}")
    return flags
