"""Where searches run: in the compiled kernels, or on a device of torch's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fedsom.base.errors import FedsomError, import_extra

_TORCH_ON_CPU = "torch:cpu"  # runs the code of a GPU on any machine, which only a test has use for
_torch_device: ContextVar[str | None] = ContextVar("torch_device", default=None)


@contextmanager
def on_device(name: str | None) -> Iterator[None]:
    """Within this block, dense rows are searched on "cpu", "cuda" or "cuda:N". None leaves the choice as it is."""
    with on_torch_device(torch_device() if name is None else check_device(name)):
        yield


@contextmanager
def on_torch_device(device: str | None) -> Iterator[None]:
    """Carry the result of `torch_device` into another process."""
    token = _torch_device.set(device)
    try:
        yield
    finally:
        _torch_device.reset(token)


def torch_device() -> str | None:
    """Torch's name for the device in use, or None for the kernels."""
    return _torch_device.get()


def check_device(name: object) -> str | None:
    """Torch's name for a device that this machine has, or None for "cpu". Any other name is refused."""
    if not isinstance(name, str) or not re.fullmatch(rf"cpu|cuda(:(0|[1-9][0-9]{{0,2}}))?|{_TORCH_ON_CPU}", name):
        raise FedsomError(f"device must be cpu, cuda or cuda:N; got {name!r}.")
    if name == "cpu":
        return None
    torch = import_extra("torch", "neural")
    if name == _TORCH_ON_CPU:
        return "cpu"

    n_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not n_gpus:
        cause = "torch finds no NVIDIA GPU" if torch.version.cuda else f"torch {torch.__version__} has no CUDA support"
        raise FedsomError(f"Cannot use device {name}: {cause}. Use device cpu.")
    if int(name.partition(":")[2] or 0) >= n_gpus:
        raise FedsomError(f"Cannot use device {name}: the last GPU here is cuda:{n_gpus - 1}.")
    return name
