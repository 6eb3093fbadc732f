import os

from evaluator.running.environments.indexes import find_indexes
from evaluator.running.gpus import find_gpus

GPU = """<gpu><product_name>Card</product_name><uuid>GPU-{0}</uuid><minor_number>{1}</minor_number>
<fb_memory_usage><total>80000 MiB</total><used>{2} MiB</used></fb_memory_usage></gpu>"""


def test_gpus_are_read_from_the_driver_and_narrowed_by_the_environment(tmp_path, monkeypatch):
    report = f"<log>{GPU.format('a', 3, 5)}{GPU.format('b', 0, 60000)}</log>"
    (tool := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{report}'")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert [(str(gpu.node), gpu.busy) for gpu in find_gpus()] == [
        ("/dev/nvidia3", False),
        ("/dev/nvidia0", True),
    ]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert [gpu.uuid for gpu in find_gpus()] == ["GPU-b"]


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
