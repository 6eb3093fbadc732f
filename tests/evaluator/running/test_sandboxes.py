"""What every sandbox must do beside keeping the promises, and what each needs of its host."""

import base64
import io
import os
import socket
import socketserver
import threading
from pathlib import Path

import pytest
from PIL import Image

from evaluator.errors import Failed, InputError, Reason
from evaluator.kinds.untrusted import Decoder
from evaluator.limits import MB, Limits
from evaluator.media.pixels import bare_png, is_bare_png
from evaluator.running.decoding import SandboxedDecoder
from evaluator.running.sandboxes import bubblewrap, cgroups
from evaluator.running.sandboxes.proxy import Proxy
from evaluator.running.sandboxes.selftest import choose_sandbox
from tests.support.images import noise, png
from tests.support.repos import script, write_folder
from tests.support.sandboxes import KINDS


@pytest.mark.parametrize("kind", KINDS[1:])
def test_each_sandbox_enforces_the_limits(machine_of, kind, run_repo):
    machine = machine_of(kind)
    for body, limits, reason in [
        ("time.sleep(60)", {"rehearsal_seconds": 1}, Reason.TIMEOUT),
        (
            "os.fork(); os.fork(); hog = b'x' * (90 << 20); time.sleep(60)",
            {"memory_mb": 200},
            Reason.OUT_OF_MEMORY,
        ),
        (
            "[Path(f'/tmp/{n}').write_bytes(bytes(4 << 20)) for n in range(4)]",
            {"disk_mb": 10},
            Reason.DISK_LIMIT,
        ),
        ("os._exit(125)", {}, Reason.CRASHED),
    ]:
        assert run_repo(script(body), machine=machine, **limits)[0].failure.reason == reason
    loader = (
        "import multiprocessing; multiprocessing.Lock(); Path('/dev/shm/a').write_bytes(bytes(256 << 20))"
    )
    assert run_repo(script(loader), machine=machine)[0].failure is None


@pytest.mark.parametrize("kind", KINDS)
def test_images_are_decoded_where_no_canary_can_be_read(machine_of, kind, tmp_path):
    machine = machine_of(kind)
    work = write_folder(tmp_path / "work", {"a.png": png(noise(0)), "../canary.png": png(noise(1))})
    decoder = SandboxedDecoder(tmp_path, machine.sandbox, threading.Event())
    ((_, content),) = decoder.decode(work, {"a.png": "image"}, Limits())
    assert Image.open(io.BytesIO(content)).tobytes() == noise(0).tobytes()
    assert list(Decoder().decode(work, {"../canary.png": "image"}, Limits()))
    with pytest.raises(Failed, match="could not be decoded"):
        list(decoder.decode(work, {"../canary.png": "image"}, Limits()))


def test_a_decoder_that_was_taken_over_can_hand_on_nothing_but_pixels():
    good = bare_png(noise(0))
    with_text = good[:33] + b"\0\0\0\1tEXtx\0\0\0\0" + good[33:]
    others = [with_text, good + b"more", bare_png(noise(0).convert("L")), b"", good[:-20] + good[-12:]]
    assert [is_bare_png(content, 10**6) for content in (good, *others)] == [True] + [False] * len(others)
    assert not is_bare_png(good, 100)


@pytest.mark.parametrize(
    ("setting", "value", "fix"),
    [
        ("kernel/apparmor_restrict_unprivileged_userns", "1", "{ userns, }' | sudo tee /etc/apparmor.d/"),
        ("user/max_user_namespaces", "0", "sudo sysctl user.max_user_namespaces=10000"),
    ],
)
def test_where_bubblewrap_is_forbidden_the_command_that_allows_it_is_given(
    tmp_path, monkeypatch, setting, value, fix
):
    refusing = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied'; exit 1"
    write_folder(tmp_path, {setting: value, "bwrap": refusing}).joinpath("bwrap").chmod(0o755)
    monkeypatch.setattr(bubblewrap, "_SETTINGS", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("MEDVQA_SANDBOX", "bubblewrap")
    assert fix in choose_sandbox(tmp_path, [])[1]
    monkeypatch.setenv("MEDVQA_SANDBOX", "chroot")
    with pytest.raises(InputError, match="bubblewrap, apptainer, docker"):
        choose_sandbox(tmp_path, [])


@pytest.mark.parametrize(
    ("controllers", "members", "is_used"),
    [("cpu memory", [], True), ("cpu", [], False), ("cpu memory", [os.getppid()], False)],
    ids=["delegated", "no memory controller", "shared with a shell"],
)
def test_only_a_cgroup_that_is_ours_alone_is_used(tmp_path, monkeypatch, controllers, members, is_used):
    listed = "\n".join(map(str, [os.getpid(), *members]))
    files = {
        "own": "0::/service\n",
        "service/cgroup.controllers": controllers,
        "service/cgroup.procs": listed,
    }
    write_folder(tmp_path, files)
    for name, value in {
        "_ROOT": tmp_path,
        "_OWN": tmp_path / "own",
        "_is_handed_over": bool,
        "_remove": bool,
        "delegated": cgroups.delegated.__wrapped__,
    }.items():
        monkeypatch.setattr(cgroups, name, value)
    with cgroups.memory_group(200 * MB) as group:
        assert (group is not None, (tmp_path / "service/cgroup.subtree_control").exists()) == (is_used,) * 2
        if group:
            assert (group / "memory.max").read_text() == str(200 * MB)


class SiteProxy(socketserver.StreamRequestHandler):
    """It reaches nothing, and answers for every host."""

    def handle(self):
        while head := b"".join(iter(lambda: self.rfile.readline().replace(b"\r\n", b"|").lstrip(b"|"), b"")):
            self.server.heads.append(head.decode())
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.wfile.write(self.rfile.read(4).upper() if head.startswith(b"CONNECT") else b"a file")
            self.connection.settimeout(0.2)


@pytest.fixture
def ask(tmp_path, monkeypatch):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SiteProxy) as site:
        site.heads, site.handle_error = [], lambda *_: None
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://lab:canary%21@127.0.0.1:{site.server_address[1]}")
        monkeypatch.chdir(tmp_path)
        with Proxy(Path("proxy"), ["*.listed.invalid", "listed.invalid:80"]):

            def ask(request):
                with socket.socket(socket.AF_UNIX) as client:
                    client.connect("proxy")
                    client.sendall(request)
                    return client.makefile("rb").read()

            ask.heads = site.heads
            yield ask
        site.shutdown()


def test_behind_a_sites_proxy_listed_hosts_are_reached_and_its_password_stays_outside(ask):
    assert ask(b"CONNECT files.listed.invalid:443 HTTP/1.0\r\n\r\nping").endswith(b"PING")
    second = b"GET http://other.invalid/ HTTP/1.0\r\n\r\n"
    assert ask(b"GET http://listed.invalid/a?b HTTP/1.0\r\n\r\n" + second).endswith(b"a file")
    assert b"403" in ask(second)
    assert b"403" in ask(b"CONNECT other.invalid\\.listed.invalid:443 HTTP/1.0\r\n\r\n")
    assert ask(b"TRACE http://listed.invalid/ HTTP/1.0\r\n\r\n") == b""
    assert [head.split()[1] for head in ask.heads] == [
        "files.listed.invalid:443",
        "http://listed.invalid:80/a?b",
    ]
    assert all(base64.b64encode(b"lab:canary!").decode() in head for head in ask.heads)
