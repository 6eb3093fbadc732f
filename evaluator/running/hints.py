"""The fix for the usual ways in which a script that ran on its author's machine fails here."""

import re
from pathlib import Path

_OWN_PATH = r"""(?:/(?:home|Users|root|content|kaggle|mnt|scratch|workspace)/|\b[A-Z]:\\|~/)[^\s'",]*"""
_PATH_FIX = "is a path of your own machine. Put the file in the repo, and open it by a relative path."
_HINTS = {
    r"gated repo|GatedRepo|is not a local folder and is not a valid model": (
        "Scripts have no Hub token, so a gated or private model cannot be loaded. Ask the organizers to "
        "add it to shared_models, or put its weights in your repo."
    ),
    r"No module named": "Add that module's package to requirements.txt.",
    r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|is_available\(\) is False|device type .?cuda": (
        'This machine has no GPU. Choose the device with "cuda" if torch.cuda.is_available() else "cpu".'
    ),
    r"out of range for dataset|out of bounds for size": (
        "The rehearsal has fewer rows than the hidden run. Answer every row, whatever their number."
    ),
    r"EOFError|Invalid user token|LocalTokenNotFound": "Nobody can sign in or type here. Remove that call.",
}


def hint_for(log: str, ours: Path) -> str:
    """`ours` is the runner's folder, which may itself be in somebody's home."""
    lines = log[-8000:].partition("Traceback")[2].replace(str(ours), "").splitlines()
    errors = "\n".join(line for line in lines if not line.startswith(" "))
    if path := re.search(rf"(?<![\w/.]){_OWN_PATH}", errors):
        return f"{path[0][:200]} {_PATH_FIX}"
    return next((hint for pattern, hint in _HINTS.items() if re.search(pattern, errors)), "")


def own_path_warning(source: str) -> str | None:
    """Without a sandbox such a path works, until the portal runs the script."""
    found = re.search(rf"""(?m)^[^#\n]*['"]({_OWN_PATH})""", source)
    return found and f"{found[1][:200]} {_PATH_FIX}"
