"""Quantizes ONNX models to int8, behind the interface of onnxruntime.quantization."""

from ._binary import OnnxquantError, OnnxquantWarning
from .calibrate import CalibrationDataReader, CalibrationMethod
from .cluster import calibrate_on_cluster
from .quant_utils import QuantFormat, QuantType
from .quantize import quantize_dynamic, quantize_static
from .shape_inference import quant_pre_process

__all__ = [
    "CalibrationDataReader",
    "CalibrationMethod",
    "OnnxquantError",
    "OnnxquantWarning",
    "QuantFormat",
    "QuantType",
    "calibrate_on_cluster",
    "quant_pre_process",
    "quantize_dynamic",
    "quantize_static",
]
