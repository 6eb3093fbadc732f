import os

from evaluator.running.environments.indexes import find_indexes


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
