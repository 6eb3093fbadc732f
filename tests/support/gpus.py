"""Stand-ins for NVIDIA's tool and for torch."""

import os

from tests.support.repos import wheel, write_folder

TORCH = """
import os
__version__ = "99"

class Tensor:
    def __matmul__(self, other): return self
    def sum(self): return self
    def item(self): return 64**3

def ones(*size, device):
    if "old" in os.environ["CUDA_VISIBLE_DEVICES"]:
        raise RuntimeError("The NVIDIA driver on your system is too old.")
    return Tensor()
"""


def memory(used):
    return f"<fb_memory_usage><total>80000 MiB</total><used>{used} MiB</used></fb_memory_usage>"


def card(name, minor, used=5, architecture="Ampere", more=""):
    return (
        f"<gpu><product_name>Card {name}</product_name><uuid>GPU-{name}</uuid>"
        f"<product_architecture>{architecture}</product_architecture>"
        f"<minor_number>{minor}</minor_number>{more}{memory(used)}</gpu>"
    )


def nvidia_smi(folder, *cards, cuda="13.0", listing=""):
    """Returns a PATH that has it."""
    report = f"<log><cuda_version>{cuda}</cuda_version>{''.join(cards)}</log>"
    (tool := folder / "tool").write_text(f"#!/bin/sh\n[ $1 = -L ] && echo '{listing}' || echo '{report}'")
    tool.chmod(0o755)
    tool.replace(folder / "nvidia-smi")
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def torch_wheel(folder):
    """Returns a folder for UV_FIND_LINKS. A GPU with "old" in its id does not work with it."""
    return str(write_folder(folder, wheel("torch", "99", {"torch.py": TORCH})))
