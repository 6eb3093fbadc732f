import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from evaluator.running.environments.indexes import Indexes, find_indexes
from tests.support.repos import wheel, write_folder


def test_pips_settings_reach_uv_but_its_passwords_do_not(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_INDEX_URL", "http://127.0.0.1:8001/simple")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "http://user:canary@127.0.0.1:8002/simple")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    indexes = find_indexes.__wrapped__()
    assert indexes.env["UV_DEFAULT_INDEX"] == "http://127.0.0.1:8001/simple"
    assert (indexes.hosts[0], indexes.folders) == ("127.0.0.1:8001", [tmp_path])
    assert "canary" not in repr(indexes)


def test_pips_own_order_decides_between_its_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    # By their names, the losing file would come last.
    wide = (
        "[global]\nindex-url = http://127.0.0.1:1/wide\n[install]\nextra_index_url =\n  http://127.0.0.1:2\n"
    )
    named = "[global]\nindex-url = http://127.0.0.1:3/named\nextra-index-url = http://127.0.0.1:4\n"
    write_folder(tmp_path, {"z/pip/pip.conf": wide, "a.conf": named})
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "z"))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "a.conf"))
    assert find_indexes.__wrapped__().hosts == ["127.0.0.1:3", "127.0.0.1:2"]


def test_an_index_tells_on_which_host_its_files_are(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        port = server.server_port
        indexes = Indexes({"UV_DEFAULT_INDEX": f"http://127.0.0.1:{port}/simple"}, [], [])
        assert indexes.file_hosts() == []
        link = f'<a href="http://localhost:{port}/pip-1-py3-none-any.whl">pip-1-py3-none-any.whl</a>'
        write_folder(tmp_path, wheel("pip", "1", {}) | {"simple/pip/index.html": link})
        assert indexes.file_hosts() == [f"localhost:{port}"]
        server.shutdown()
