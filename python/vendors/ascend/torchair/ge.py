"""The names with which libraries write converters for the vendor's graph engine."""

import enum

from cardless._api.missing import all_missing

_NAMES = "Cast Clone Const Tensor TensorSpec custom_op"
globals().update(all_missing(__name__, {"it needs the vendor's graph engine": _NAMES}))


class DataType(enum.IntEnum):
    DT_FLOAT = 0
    DT_FLOAT16 = 1
    DT_INT8 = 2
    DT_INT32 = 3
    DT_UINT8 = 4
    DT_INT16 = 6
    DT_UINT16 = 7
    DT_UINT32 = 8
    DT_INT64 = 9
    DT_UINT64 = 10
    DT_DOUBLE = 11
    DT_BOOL = 12
    DT_COMPLEX64 = 16
    DT_COMPLEX128 = 17
    DT_BF16 = 27
