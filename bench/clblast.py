"""CLBlast's SGEMM on one OpenCL device, through ctypes."""

import ctypes
import ctypes.util
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np

from bench.engines import Array

DEVICE_TYPE_ALL, DEVICE_NAME, MEM_READ_WRITE = 0xFFFFFFFF, 0x102B, 1
ROW_MAJOR, NOT_TRANSPOSED, TRANSPOSED, SINGLE_PRECISION = 101, 111, 112, 32
MOST_HANDLES = 64

Setting = dict[str, dict[str, int]]  # parameters, by the name of their kernel
ALWAYS_INDIRECT: Setting = {"GemmRoutine": {"XGEMM_MIN_INDIRECT_SIZE": 0}}
# The fastest of a few trials on PoCL with AVX-512: a group of one item, with a tile of wide vectors in registers.
CPU_TILE = {"MWG": 32, "NWG": 8, "KWG": 32, "KWI": 8, "KREG": 1, "VWM": 16, "VWN": 8}
CPU_TILE |= dict.fromkeys(("MDIMA", "MDIMC", "NDIMB", "NDIMC"), 1)
CPU_TILE |= dict.fromkeys(("GEMMK", "SA", "SB", "STRM", "STRN"), 0)
# In the order in which they must be used, since none can be taken back.
SETTINGS: dict[str, Setting] = {"default": {}, "cpu tile": {**ALWAYS_INDIRECT, "Xgemm": CPU_TILE}}


class OpenCLError(RuntimeError):
    pass


def load(name: str) -> ctypes.CDLL:
    path = ctypes.util.find_library(name)
    if path is None:
        raise OpenCLError(f"the library {name} is not installed")
    return ctypes.CDLL(path)


def call(function: Any, *arguments: object) -> None:
    if status := function(*arguments):
        raise OpenCLError(f"{function.__name__} failed with {status}")


def create(function: Any, *arguments: object) -> c_void_p:
    status = c_int()
    function.restype = c_void_p
    handle = function(*arguments, byref(status))
    if status.value:
        raise OpenCLError(f"{function.__name__} failed with {status.value}")
    return c_void_p(handle)


def handles(function: Any, *arguments: object) -> list[c_void_p]:
    found, count = (c_void_p * MOST_HANDLES)(), c_uint()
    function(*arguments, MOST_HANDLES, found, byref(count))
    return [c_void_p(handle) for handle in found[: count.value]]


class Queue:
    def __init__(self, device_name: str) -> None:
        self.opencl, self.clblast = load("OpenCL"), load("clblast")
        self.device = self.find_device(device_name)
        self.context = create(self.opencl.clCreateContext, None, 1, byref(self.device), None, None)
        self.handle = create(self.opencl.clCreateCommandQueue, self.context, self.device, c_uint64(0))

    def find_device(self, wanted: str) -> c_void_p:
        name = ctypes.create_string_buffer(1024)
        for platform in handles(self.opencl.clGetPlatformIDs):
            for device in handles(self.opencl.clGetDeviceIDs, platform, c_uint64(DEVICE_TYPE_ALL)):
                call(self.opencl.clGetDeviceInfo, device, DEVICE_NAME, c_size_t(len(name)), name, None)
                if name.value.decode().strip() == wanted:
                    return device
        raise OpenCLError(f"there is no device named {wanted}")

    def allocate(self, size: int) -> c_void_p:
        return create(self.opencl.clCreateBuffer, self.context, c_uint64(MEM_READ_WRITE), c_size_t(size), None)

    def transfer(self, function: Any, buffer: c_void_p, array: Array) -> None:
        extent = c_size_t(0), c_size_t(array.nbytes)
        call(function, self.handle, buffer, 1, *extent, c_void_p(array.ctypes.data), 0, None, None)

    def use(self, setting: Setting) -> None:
        for kernel, parameters in setting.items():
            self.set_parameters(kernel, parameters)

    def set_parameters(self, kernel: str, parameters: dict[str, int]) -> None:
        names = (c_char_p * len(parameters))(*(name.encode() for name in parameters))
        values = (c_size_t * len(parameters))(*parameters.values())
        override = self.clblast.CLBlastOverrideParameters
        call(override, self.device, kernel.encode(), SINGLE_PRECISION, c_size_t(len(parameters)), names, values)


class Gemm:
    """x times weights that stay on the device, in either order of their axes, as does CLBlast's temporary memory."""

    def __init__(self, queue: Queue, rows: int, weights: Array, *, transposed: bool) -> None:
        terms, columns = weights.shape
        self.queue, self.shape = queue, (rows, columns)
        self.stored = stored = np.ascontiguousarray(weights.T if transposed else weights)
        self.x, self.weights, self.y = (queue.allocate(4 * n) for n in (rows * terms, stored.size, rows * columns))
        queue.transfer(queue.opencl.clEnqueueWriteBuffer, self.weights, stored)
        # CLBlast reads y even where beta is zero.
        queue.transfer(queue.opencl.clEnqueueWriteBuffer, self.y, np.zeros(self.shape, np.float32))
        layout = (ROW_MAJOR, NOT_TRANSPOSED, TRANSPOSED if transposed else NOT_TRANSPOSED)
        problem = (*layout, *map(c_size_t, (rows, columns, terms)))
        x, w, y = ((c_size_t(0), c_size_t(stride)) for stride in (terms, stored.shape[1], columns))
        needed = c_size_t()
        call(queue.clblast.CLBlastSGemmTempBufferSize, *problem, *x, *w, *y, byref(queue.handle), byref(needed))
        self.temporary = queue.allocate(max(needed.value, 4))
        factors = (c_float(1), self.x, *x, self.weights, *w)
        self.arguments = (*problem, *factors, c_float(0), self.y, *y, byref(queue.handle), None, self.temporary)

    def run(self, x: Array, *, sends_weights: bool = False) -> Array:
        queue, y = self.queue, np.empty(self.shape, np.float32)
        if sends_weights:
            queue.transfer(queue.opencl.clEnqueueWriteBuffer, self.weights, self.stored)
        queue.transfer(queue.opencl.clEnqueueWriteBuffer, self.x, x)
        call(queue.clblast.CLBlastSgemmWithTempBuffer, *self.arguments)
        queue.transfer(queue.opencl.clEnqueueReadBuffer, self.y, y)
        return y

    def close(self) -> None:
        for buffer in (self.x, self.weights, self.y, self.temporary):
            call(self.queue.opencl.clReleaseMemObject, buffer)
