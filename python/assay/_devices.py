"""The devices on which the back end "opencl" can run."""

from ctypes import c_size_t
from dataclasses import dataclass

from assay import _library as library
from assay import _tools as tools
from assay.errors import UnsupportedError


@dataclass(frozen=True)
class Device:
    """The members are named as the keys of `assay devices --json`."""

    number: int
    name: str
    kind: str
    """One of "gpu", "accelerator", "cpu" and "other"."""
    platform: str
    version: str
    driver: str
    memory_bytes: int
    largest_buffer_bytes: int
    compute_units: int
    obstacle: str | None
    """Why Assay cannot use it."""
    is_default: bool


def _describe(number: int) -> Device:
    info = tools.device_describe(number).contents
    name, kind, platform, version, driver = map(
        library.decode, (info.name, info.kind, info.platform, info.version, info.driver)
    )
    sizes = (info.memory_bytes, info.largest_buffer_bytes, info.compute_units)
    obstacle = library.decode(info.obstacle) or None
    return Device(number, name, kind, platform, version, driver, *sizes, obstacle, info.is_default)


def devices() -> list[Device]:
    """`assay devices`. The list is empty without OpenCL; a session on that back end then says what is missing."""
    count = c_size_t()
    try:
        library.call(tools.device_count, count)
    except UnsupportedError:
        return []
    return [_describe(number) for number in range(count.value)]
