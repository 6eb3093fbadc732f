"""Starts CUDA through the driver's library and takes some memory, which nvidia-smi does not prove."""

import ctypes
import sys

if __name__ == "__main__":
    cuda = ctypes.CDLL("libcuda.so.1")
    device, context, memory = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
    for name, arguments in (
        ("cuInit", [0]),
        ("cuDeviceGet", [ctypes.byref(device), 0]),
        ("cuCtxCreate_v2", [ctypes.byref(context), 0, device]),
        ("cuMemAlloc_v2", [ctypes.byref(memory), ctypes.c_size_t(1 << 20)]),
    ):
        if status := getattr(cuda, name)(*arguments):
            sys.exit(f"{name} gave error {status}.")
