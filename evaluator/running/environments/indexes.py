"""Where packages come from: what pip and uv are set to on this machine, without any credential."""

import json
import logging
import os
import re
import ssl
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from uv import find_uv_bin

from evaluator.errors import InputError
from evaluator.hub import host_and_port

# In a process of its own, because importing pip changes how the importer treats setuptools.
_ASK_PIP = """
import json
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options, _ = create_command("install").parse_args([])
print(json.dumps({**vars(options), "file_host": PyPI.file_storage_domain}, default=str))
"""
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")


@dataclass(frozen=True)
class Indexes:
    env: dict[str, str]
    hosts: list[str]
    folders: list[Path]


@dataclass(frozen=True)
class Certificates:
    env: dict[str, str]
    files: list[Path]


def find_certificates() -> Certificates:
    """The bundle that this machine trusts, for the clients that would otherwise use their own."""
    for path in (*map(os.environ.get, _CERTIFICATE_VARIABLES), ssl.get_default_verify_paths().cafile):
        if path and os.path.isfile(path):
            bundle = Path(path).resolve()
            return Certificates(dict.fromkeys(_CERTIFICATE_VARIABLES, str(bundle)), [bundle])
    return Certificates({}, [])


@cache
def find_indexes() -> Indexes:
    """uv's variables come first. It reads none of pip's settings, so those are handed on to it."""
    pip = json.loads(subprocess.check_output([sys.executable, "-c", _ASK_PIP], start_new_session=True))
    default = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL") or pip["index_url"]
    extra = os.environ.get("UV_EXTRA_INDEX_URL", "").split() or pip["extra_index_urls"]
    links = [link for link in os.environ.get("UV_FIND_LINKS", "").split(",") if link] or pip["find_links"]
    folders = [Path(link).resolve() for link in links if os.path.isdir(link)]
    default_urls, extra_urls, link_urls = _public([default]), _public(extra), _public(links)
    env = {
        "UV_DEFAULT_INDEX": "".join(default_urls),
        "UV_EXTRA_INDEX_URL": " ".join(extra_urls),
        "UV_FIND_LINKS": ",".join([*map(str, folders), *link_urls]),
        # Requirements files are written for pip, which takes the best version of all indexes.
        "UV_INDEX_STRATEGY": "unsafe-best-match",
    }
    hosts = map(host_and_port, (*default_urls, *extra_urls, *link_urls))
    return Indexes({name: value for name, value in env.items() if value}, [*hosts, pip["file_host"]], folders)


@cache
def torch_index(backend: str) -> str:
    """PyTorch's own index for a build, as uv knows it."""
    command = [find_uv_bin(), "pip", "compile", "--offline", "--no-cache", "--no-config", "--verbose"]
    said = subprocess.run(
        [*command, f"--python={sys.executable}", f"--torch-backend={backend}", "-"],
        input="torch",
        capture_output=True,
        text=True,
        env={},
    ).stderr
    if not (found := re.search(rf"(https://\S+/{backend})/torch/", said)):
        raise InputError(f"This uv does not say where torch's build {backend} is. Install the pinned one.")
    return found[1]


def torch_hosts() -> list[str]:
    """Its files are on a sibling of the index's host."""
    return [f"*.{str(urlsplit(torch_index('cpu')).hostname).partition('.')[2]}"]


def _public(locations: list[str]) -> list[str]:
    urls = []
    for url in map(urlsplit, locations):
        if url.username or url.password:
            logging.getLogger(__name__).warning(
                "The package index at %s is not used: participant code would see its password.", url.hostname
            )
        elif url.scheme in ("http", "https"):
            urls.append(url.geturl())
    return urls
