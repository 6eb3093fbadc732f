"""The first program of a stage: sets its limits, lays out its folders, and becomes its command.

Folders that participant code has written are handled here, where their links lead nowhere.
"""

import glob
import json
import os
import resource
import shutil
import socket
import subprocess
import sys

_COPY_UP_TO_BYTES = 8 * 1024 * 1024


def make_view(source: str, target: str) -> None:
    """A writable view of a read-only folder. Weights are linked, so it costs neither time nor disk."""
    with os.scandir(source) as entries:
        for entry in entries:
            copy = os.path.join(target, entry.name)
            if entry.is_symlink():
                os.symlink(os.readlink(entry), copy)
            elif entry.is_dir():
                os.mkdir(copy)
                make_view(entry.path, copy)
            elif entry.is_file() and entry.stat().st_size <= _COPY_UP_TO_BYTES:
                shutil.copy(entry, copy)
            else:
                os.symlink(entry.path, copy)


def pin(repo_id: str, commit: str, folder: str) -> None:
    """Make `repo_id` mean this commit, for loaders that look for a folder and those that ask the cache."""
    cached = os.path.join(os.environ["HF_HUB_CACHE"], "models--" + repo_id.replace("/", "--"))
    if os.path.lexists(cached):
        subprocess.run(["rm", "-rf", cached], check=True)
    os.makedirs(os.path.join(cached, "snapshots"))
    os.mkdir(os.path.join(cached, "refs"))
    os.symlink(folder, os.path.join(cached, "snapshots", commit))
    with open(os.path.join(cached, "refs", "main"), "w") as ref:
        ref.write(commit)
    owner = os.path.dirname(repo_id)
    if not os.path.lexists(repo_id) and not os.path.isfile(owner):
        os.makedirs(owner, exist_ok=True)
        os.symlink(folder, repo_id)


def unpin_earlier() -> None:
    """An earlier job's pin leads to a folder that now holds another repo."""
    for snapshot in glob.glob("models--*/snapshots/*", root_dir=os.environ["HF_HUB_CACHE"]):
        path = os.path.join(os.environ["HF_HUB_CACHE"], snapshot)
        if os.path.islink(path):
            shutil.rmtree(os.path.dirname(os.path.dirname(path)), ignore_errors=True)


def start_relay() -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=128)
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        os.environ[name] = f"http://127.0.0.1:{listener.getsockname()[1]}"
    # Forked twice, so that a script which waits for all its children does not wait for the relay.
    if os.fork() == 0:
        if os.fork() == 0:
            sys.path.append(os.path.dirname(__file__))
            __import__("relay").serve(listener)
        os._exit(0)
    os.wait()


def main() -> None:
    plan = json.loads(sys.argv[1])
    for name, most in plan["rlimits"].items():
        limit = getattr(resource, name)
        hard = resource.getrlimit(limit)[1]
        most = most if hard == resource.RLIM_INFINITY else min(most, hard)
        resource.setrlimit(limit, (most, most))
    os.environ.update(plan["env"])
    for source, target in plan["views"]:
        make_view(source, target)
    os.chdir(plan["cwd"])
    if plan["pins"]:
        unpin_earlier()
    for repo_id, commit, folder in plan["pins"]:
        pin(repo_id, commit, folder)
    os.environ["MEDVQA_PINS"] = json.dumps({repo_id: commit for repo_id, commit, _ in plan["pins"]})
    if plan["relay"]:
        start_relay()
    os.execv(plan["argv"][0], plan["argv"])


if __name__ == "__main__":
    main()
