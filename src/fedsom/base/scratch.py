"""Moving a large value out of memory while a fit goes on."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, TypeVar, cast

import numpy as np

from fedsom.base import archive, container
from fedsom.base.errors import FedsomError
from fedsom.base.mapped import map_file
from fedsom.base.matrices import Array

T = TypeVar("T")

_folder: ContextVar[Path | None] = ContextVar("scratch folder", default=None)


@contextmanager
def scratch_in(folder: Path) -> Iterator[None]:
    """Within this block, use this folder and not the system's temporary one, which may be small or lie in memory."""
    token = _folder.set(folder.resolve())
    try:
        yield
    finally:
        _folder.reset(token)


def scratch_folder() -> Path:
    return _folder.get() or Path(tempfile.gettempdir())


def spill(value: T, n_bytes: int) -> T:
    """The same value, which holds about `n_bytes`. If that is much, its arrays now lie in a file that has no name."""
    if n_bytes <= container.MAPPED_FILE_BYTES:
        return value
    with writing_scratch(), tempfile.TemporaryFile(dir=scratch_folder()) as file:
        archive.write(value, cast(BinaryIO, file))
        file.flush()
        return archive.read(type(value), cast(BinaryIO, file), "a temporary file")


def spill_array(array: Array) -> Array:
    """As `spill`, for one array."""
    if array.nbytes <= container.MAPPED_FILE_BYTES:
        return array
    with writing_scratch(), tempfile.TemporaryFile(dir=scratch_folder()) as file:
        file.write(np.ascontiguousarray(array).data)
        file.flush()
        return np.frombuffer(map_file(cast(BinaryIO, file), array.nbytes), array.dtype).reshape(array.shape)


@contextmanager
def writing_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FedsomError(f"Cannot keep the rows in {scratch_folder()} while fitting: {error.strerror}.") from error
