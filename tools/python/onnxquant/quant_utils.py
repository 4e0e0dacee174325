"""Types and formats, as onnxruntime.quantization.quant_utils names and numbers them."""

from __future__ import annotations

from enum import Enum
from typing import TypeVar

_Choice = TypeVar("_Choice", bound="_Named")


class _Named(Enum):
    def __str__(self) -> str:
        return self.name

    @classmethod
    def from_string(cls: type[_Choice], name: str) -> _Choice:
        if name not in cls.__members__:
            raise ValueError(f"{name!r} is not one of {', '.join(cls.__members__)}")
        return cls[name]


class QuantType(_Named):
    """Only QInt8 and QUInt8 can be honoured; the others are errors."""

    QInt8 = 0
    QUInt8 = 1
    QFLOAT8E4M3FN = 2
    QInt16 = 3
    QUInt16 = 4
    QInt4 = 5
    QUInt4 = 6


class QuantFormat(_Named):
    """Static quantization always writes QDQ."""

    QOperator = 0
    QDQ = 1
