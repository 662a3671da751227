"""Values as text that a page can hold. `unpack.js` is the other half."""

import base64
import dataclasses
import json
import zlib
from typing import Any

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Array

_WHOLE_TYPES = (np.uint8, np.int8, np.uint16, np.int16, np.int32)
_ALIGNMENT = 8  # bytes: a typed array must start at a multiple of its item's size
_COMPRESSION = 1  # hashes and fractions hardly shrink more at higher levels, which take three times as long
_LARGEST_FLOAT32 = 1e38


def pack(value: Any) -> str:
    """Base64 of deflated bytes: the length of some JSON, that JSON, and the arrays that it points into.

    So no text from the table ever meets the HTML parser.
    """
    arrays = bytearray()

    def as_json(part: Any) -> Any:
        if dataclasses.is_dataclass(part):
            return {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}
        if isinstance(part, sparse.csr_array):
            return {"starts": part.indptr, "columns": part.indices, "values": part.data}
        if isinstance(part, np.generic):
            return part.item()
        array = _narrow(part)
        arrays.extend(bytes(-len(arrays) % _ALIGNMENT))
        offset = len(arrays)
        arrays.extend(array.astype(array.dtype.newbyteorder("<")).tobytes())
        return {"$array": [array.dtype.name, offset, array.shape]}

    head = json.dumps(value, default=as_json, separators=(",", ":"), allow_nan=False).encode()
    head += b" " * (-len(head) % _ALIGNMENT)
    packed = len(head).to_bytes(_ALIGNMENT, "little") + head + arrays
    return base64.b64encode(zlib.compress(packed, _COMPRESSION)).decode()


def _narrow(array: Array) -> Array:
    """The array in the smallest type that holds it, with about seven digits for fractions."""
    if array.dtype.kind == "f" and not (np.isfinite(array).all() and (array == np.rint(array)).all()):
        return array.astype(np.float64 if (np.abs(array) > _LARGEST_FLOAT32).any() else np.float32)
    low = array.min(initial=0)
    high = array.max(initial=0)
    fitting = (whole for whole in _WHOLE_TYPES if np.iinfo(whole).min <= low and high <= np.iinfo(whole).max)
    return array.astype(next(fitting, np.float64))
