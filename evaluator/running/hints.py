"""The fix for the usual ways in which a repo that ran on its author's machine fails here."""

import re
from pathlib import Path
from typing import NamedTuple

from evaluator.repos import REPO_ID
from evaluator.running.system_packages import LIBRARIES

_OWN_PATH = r"""(?:/(?:home|Users|root|content|kaggle|mnt|scratch|workspace)/|\b[A-Z]:\\|~/)[^\s'",]*"""
_PATH_FIX = "is a path of your own machine. Put the file in the repo, and open it by a relative path."
_GATED = r"gated repo|GatedRepo|is not a local folder and is not a valid model"
_GATED_NAME = rf"Access to model ({REPO_ID}) is|/({REPO_ID})/resolve/|({REPO_ID}) is not a local folder"
_OF_THE_SCRIPT = {
    r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|is_available\(\) is False|device type .?cuda": (
        'This machine has no GPU. Choose the device with "cuda" if torch.cuda.is_available() else "cpu".'
    ),
    r"out of range for dataset|out of bounds for size": (
        "The rehearsal has fewer rows than the hidden run. Answer every row, whatever their number."
    ),
    r"EOFError|Invalid user token|LocalTokenNotFound": "Nobody can sign in or type here. Remove that call.",
}
_OF_PACKAGES = {
    r"no attribute 'forced_bos_token_id'": (
        "This model's own code, as Florence-2's, needs an older transformers. Add transformers==4.49.0 to "
        "requirements.txt."
    ),
    r"No module named 'pkg_resources'": "Add setuptools<81 to requirements.txt.",
    r"Failed to find C compiler|command '[\w/-]*(gcc|cc|g\+\+)' failed: No such|Python\.h: No such": (
        "The runner has no C compiler. Ask the organizers to install build-essential and python3-dev."
    ),
    r"Git executable not found": "The runner has no git. Ask the organizers to install it.",
    r"CUDA_HOME environment variable is not set|nvcc was not found": (
        "The package compiles CUDA code, and the runner has no CUDA toolkit. Name a prebuilt wheel by its "
        "URL, or do without the package."
    ),
}
# Any other module is taken to have its package's name.
_PACKAGE_OF_MODULE = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "clip": "git+https://github.com/openai/CLIP.git",
    "Crypto": "pycryptodome",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "faiss": "faiss-cpu",
    "google": "protobuf",
    "google.protobuf": "protobuf",
    "open_clip": "open-clip-torch",
    "PIL": "pillow",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "swift": "ms-swift",
    "yaml": "pyyaml",
}


class Hint(NamedTuple):
    text: str = ""
    # Whether other versions of the packages could mend it.
    may_be_of_packages: bool = True
    # The model that the Hub refused, if it says which.
    refused_model: str = ""


def hint_for_crash(log: str, ours: Path) -> Hint:
    """`ours` is the runner's folder, which may itself be in somebody's home."""
    lines = log[-8000:].partition("Traceback")[2].replace(str(ours), "").splitlines()
    errors = "\n".join(line for line in lines if not line.startswith(" "))
    if path := re.search(rf"(?<![\w/.]){_OWN_PATH}", errors):
        return Hint(f"{path[0][:200]} {_PATH_FIX}", may_be_of_packages=False)
    if re.search(_GATED, errors):
        return _of_gated_model(errors)
    if text := _first_match(_OF_THE_SCRIPT, errors):
        return Hint(text, may_be_of_packages=False)
    if library := re.search(r"(lib[\w.+-]{1,60}): cannot open shared object file", errors):
        return Hint(_of_library(library[1]))
    return Hint(_first_match(_OF_PACKAGES, errors) or _of_missing_modules(errors))


def hint_for_install(log: str) -> str:
    return _first_match(_OF_PACKAGES, log[-8000:])


def own_path_warning(source: str) -> str | None:
    """Without a sandbox such a path works, until the portal runs the script."""
    found = re.search(rf"""(?m)^[^#\n]*['"]({_OWN_PATH})""", source)
    return found and f"{found[1][:200]} {_PATH_FIX}"


def _first_match(hints: dict[str, str], errors: str) -> str:
    return next((hint for pattern, hint in hints.items() if re.search(pattern, errors)), "")


def _of_gated_model(errors: str) -> Hint:
    named = re.search(_GATED_NAME, errors)
    model = next(filter(None, named.groups())) if named else ""
    text = (
        f"Scripts have no Hub token, so {model or 'a model'} cannot be loaded if it is gated or private. Ask "
        "the organizers to add it to the shared models, or put its weights in your repo."
    )
    return Hint(text, may_be_of_packages=False, refused_model=model)


def _of_library(name: str) -> str:
    if name not in LIBRARIES:
        return f"The runner has no {name}. Use a package that brings it, or ask the organizers to install it."
    own_fix = (
        "Put opencv-python-headless in place of opencv-python in requirements.txt, or ask"
        if LIBRARIES[name].is_for_opencv
        else "Ask"
    )
    return f"The runner has no {name}. {own_fix} the organizers to install {LIBRARIES[name].package}."


def _of_missing_modules(errors: str) -> str:
    # The second is how transformers lists the imports of a model's own code.
    missing = re.findall(
        r"No module named '([\w.]{1,100})'|not found in your environment: ([\w, ]{1,200})\.", errors
    )
    if not missing:
        return ""
    modules = "".join(missing[-1]).split(", ")
    if "." in modules[0] and modules[0] not in _PACKAGE_OF_MODULE:
        package = _package_of(modules[0].partition(".")[0])
        return f"This version of {package} has no {modules[0]}. Pin your own version in requirements.txt."
    packages = " and ".join(map(_package_of, modules))
    return f"Add {packages} to requirements.txt. If the module is your own, put it in the repo."


def _package_of(module: str) -> str:
    return _PACKAGE_OF_MODULE.get(module, module.replace("_", "-"))
