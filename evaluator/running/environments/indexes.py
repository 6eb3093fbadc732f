"""Where packages come from: what pip and uv are set to on this machine, without any credential."""

import logging
import os
import re
import ssl
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from configparser import RawConfigParser
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from uv import find_uv_bin

from evaluator.errors import InputError
from evaluator.hub import host_and_port

# A later one overrides an earlier one.
_PIP_SCOPES = ("global", "user", "site", "env")
_PIP_SECTIONS = ("global", "install")
_LOOK_UP_SECONDS = 60
# Where `git+https` lines, prebuilt wheels such as flash-attn's, and `nltk.download` lead.
_CODE_HOSTS = (
    "github.com",
    "api.github.com",
    "codeload.github.com",
    "raw.githubusercontent.com",
    "objects.githubusercontent.com",
    "release-assets.githubusercontent.com",
    "gitlab.com",
)
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")


@dataclass(frozen=True)
class Indexes:
    env: dict[str, str]
    hosts: list[str]
    folders: list[Path]

    def file_hosts(self) -> list[str]:
        """An index may keep its files on another host, which only its links tell."""
        hosts, named = [], (self.env.get(name, "") for name in ("UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL"))
        for index in " ".join(named).split():
            # If the index is down, the install will say so.
            with suppress(subprocess.SubprocessError):
                hosts += _file_hosts(index)
        return hosts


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
    pip = _pip_settings()
    named = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL") or pip.get("index-url")
    default = named or _index_of_uv(r"\S+", "the default index")
    extra = (os.environ.get("UV_EXTRA_INDEX_URL") or pip.get("extra-index-url", "")).split()
    links = [link for link in os.environ.get("UV_FIND_LINKS", "").split(",") if link]
    links = links or pip.get("find-links", "").split()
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
    return Indexes({name: value for name, value in env.items() if value}, list(hosts), folders)


def _pip_settings() -> dict[str, str]:
    """As `pip install` takes them. `pip config list` would not do: it hides which file wins."""
    said = subprocess.check_output(
        [sys.executable, "-m", "pip", "config", "debug"], text=True, start_new_session=True
    )
    scopes = dict(re.findall(r"(?m)^(\w+):\n((?: .*\n)*)", said))
    files = [
        path for scope in _PIP_SCOPES for path in re.findall(r"  (.+), exists: True", scopes.get(scope, ""))
    ]
    parser = RawConfigParser()
    parser.read([] if os.environ.get("PIP_CONFIG_FILE") == os.devnull else files)
    pairs = [pair for section in filter(parser.has_section, _PIP_SECTIONS) for pair in parser.items(section)]
    pairs += [
        (name.removeprefix("PIP_"), value) for name, value in os.environ.items() if name.startswith("PIP_")
    ]
    return {name.lower().replace("_", "-").removeprefix("--"): value for name, value in pairs if value}


@cache
def _file_hosts(index: str) -> list[str]:
    """Where it has the files of pip, which any index of general packages holds. A failure is not cached."""
    lock = subprocess.check_output(
        _compile(f"--default-index={index}", "--no-deps", "--format=pylock.toml"),
        input="pip",
        text=True,
        stderr=subprocess.DEVNULL,
        env={name: value for name, value in os.environ.items() if not name.startswith("UV_")}
        | find_certificates().env,
        timeout=_LOOK_UP_SECONDS,
        start_new_session=True,
    )
    wheels = (wheel for package in tomllib.loads(lock)["packages"] for wheel in package.get("wheels", ()))
    urls = [wheel["url"] for wheel in wheels if "url" in wheel][:1]
    # A mirror may only redirect to the files.
    with suppress(httpx2.HTTPError, IndexError):
        reply = httpx2.head(urls[0], follow_redirects=True)
        urls += [str(hop.url) for hop in (*reply.history, reply)]
    return list(dict.fromkeys(map(host_and_port, urls)))


@cache
def torch_index(backend: str) -> str:
    """PyTorch's own index for a build, as uv knows it."""
    return _index_of_uv(rf"\S+/{backend}", f"torch's build {backend}", f"--torch-backend={backend}")


def _index_of_uv(shape: str, what: str, *flags: str) -> str:
    """Offline, uv says where it would have looked."""
    command = _compile("--offline", "--verbose", *flags)
    said = subprocess.run(command, input="torch", capture_output=True, text=True, env={}).stderr
    found = re.search(rf"(https://{shape})/torch/", said)
    if not found:
        raise InputError(f"This uv does not say where {what} is. Install the pinned one.")
    return found[1]


def _compile(*flags: str) -> list[str]:
    return [
        find_uv_bin(),
        "pip",
        "compile",
        "--no-cache",
        "--no-config",
        f"--python={sys.executable}",
        *flags,
        "-",
    ]


def torch_hosts() -> list[str]:
    """Its files are on a sibling of the index's host."""
    return [f"*.{str(urlsplit(torch_index('cpu')).hostname).partition('.')[2]}"]


def usual_hosts() -> list[str]:
    """What any install and any rehearsal may reach."""
    return [*_CODE_HOSTS, *torch_hosts()]


def install_hosts(allowed_hosts: Sequence[str]) -> list[str]:
    indexes = find_indexes()
    return [*indexes.hosts, *indexes.file_hosts(), *usual_hosts(), *allowed_hosts]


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
