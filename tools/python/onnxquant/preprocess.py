"""`python -m onnxquant.preprocess`, for `python -m onnxruntime.quantization.preprocess`."""

from .__main__ import main
from .shape_inference import quant_pre_process

__all__ = ["quant_pre_process"]

if __name__ == "__main__":
    main("preprocess")
