"""With stand-ins for the driver's tool and for torch, since the tests must run without a GPU."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from evaluator.base_environment import BaseEnvironment
from evaluator.errors import Reason
from evaluator.running import gpus as module
from evaluator.running.environments.indexes import find_indexes, torch_hosts, torch_index
from evaluator.running.environments.torch_builds import TorchBuild
from evaluator.running.gpus import Gpu, GpuWatch, cuda_devices, find_gpus
from evaluator.running.job import Needs
from evaluator.running.places.this_machine import ThisMachine
from evaluator.running.worker import Worker
from portal.queue.health import problems
from tests.support.gpus import card, memory, nvidia_smi, torch_wheel
from tests.support.portals import CHAIR
from tests.support.repos import script, write_folder
from tests.support.servers import until


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return lambda *cards, **more: monkeypatch.setenv("PATH", nvidia_smi(tmp_path, *cards, **more))


def test_gpus_are_read_from_the_driver_and_narrowed_by_the_environment(install, monkeypatch):
    install(card("a", 3), card("b", 0, used=60000))
    assert [(str(gpu.node), gpu.busy) for gpu in find_gpus()] == [
        ("/dev/nvidia3", False),
        ("/dev/nvidia0", True),
    ]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert [gpu.uuid for gpu in find_gpus()] == ["GPU-b"]


@pytest.mark.parametrize(
    ("cuda", "architecture", "backend"),
    [
        ("13.0", "Turing", ""),
        ("13.0", "Volta", "cu126"),
        ("12.2", "Ampere", "cu126"),
        ("12.8", "Blackwell", "cu128"),
        ("11.4", "Ampere", "cu118"),
    ],
)
def test_the_build_of_torch_is_one_that_the_driver_can_run(install, cuda, architecture, backend):
    install(card("a", 0, architecture=architecture), cuda=cuda)
    assert find_gpus()[0].torch_build.backend == backend


def test_an_install_for_an_old_driver_asks_pytorchs_own_index(run_repo, monkeypatch, tmp_path):
    (node := tmp_path / "nvidia0").touch()
    gpu = Gpu("GPU-a", "A", node, torch_build=TorchBuild("cu126"))
    monkeypatch.setattr("evaluator.running.one_off.find_gpus", lambda: [gpu])
    # The proxy refuses it, and so nothing is fetched from there.
    monkeypatch.setattr("evaluator.running.environments.indexes.torch_hosts", list)
    result, progress = run_repo(script() | {"requirements.txt": "torch==0.0.1"})
    host = torch_index("cu126").split("/")[2]
    assert (result.failure.reason, f"hosts: {host}" in progress.log) == (Reason.INSTALL_FAILED, True)
    assert host.endswith(torch_hosts()[0].lstrip("*"))


def test_each_mig_slice_is_a_gpu_with_its_own_devices(install, tmp_path, monkeypatch):
    slices = "".join(
        f"<mig_device><index>{n}</index><gpu_instance_id>{n + 1}</gpu_instance_id>"
        f"<compute_instance_id>0</compute_instance_id>{memory(used)}</mig_device>"
        for n, used in enumerate([5, 30000])
    )
    mig = f"<mig_mode><current_mig>Enabled</current_mig></mig_mode><mig_devices>{slices}</mig_devices>"
    listing = "GPU 0: Card (UUID: GPU-a)\n" + "".join(
        f"  MIG 3g.40gb  Device  {n}: (UUID: MIG-{n})\n" for n in (0, 1)
    )
    install(card("a", 2, more=mig), card("b", 0), listing=f"{listing}GPU 1: Card (UUID: GPU-b)")
    minors = (
        "config 1\ngpu2/gi1/access 12\ngpu2/gi1/ci0/access 13\ngpu2/gi2/access 21\ngpu2/gi2/ci0/access 22\n"
    )
    monkeypatch.setattr(module, "_MIG_MINORS", write_folder(tmp_path, {"minors": minors}) / "minors")
    assert [(gpu.uuid, gpu.busy) for gpu in find_gpus()] == [
        ("MIG-0", False),
        ("MIG-1", True),
        ("GPU-b", False),
    ]
    names = [path.name for path in cuda_devices(find_gpus("MIG-1"))]
    assert names[-3:] == ["nvidia2", "nvidia-cap21", "nvidia-cap22"]


def test_a_job_with_a_gpu_sees_what_cuda_reads_in_sys(run_repo, tmp_path, monkeypatch):
    write_folder(tmp_path / "sys", {"devices/pci0000:00/card/vendor": "0x10de", "firmware/canary": ""})
    (tmp_path / "sys/bus/pci/devices").mkdir(parents=True)
    (tmp_path / "sys/bus/pci/devices/card").symlink_to("../../../devices/pci0000:00/card")
    (node := tmp_path / "nvidia0").touch()
    monkeypatch.setattr(module, "_SYS", tmp_path / "sys")
    monkeypatch.setattr("evaluator.running.one_off.find_gpus", lambda: [Gpu("MIG-1", "A", node)])
    body = f"""
        vendor = Path("{tmp_path}/sys/bus/pci/devices/card/vendor").read_text()
        print(vendor, os.environ["CUDA_VISIBLE_DEVICES"])
        assert not Path("{tmp_path}/sys/firmware").exists()
    """
    result, progress = run_repo(script(body))
    assert (result.failure, "0x10de MIG-1" in progress.hidden_log) == (None, True)


def test_a_gpu_counts_as_used_once_memory_is_taken_on_it(install, monkeypatch):
    monkeypatch.setattr(module, "_WATCH_SECONDS", 0.01)
    install(card("a", 0, used=300), card("b", 1))
    with GpuWatch(find_gpus("0")) as watch:
        install(card("a", 0, used=300), card("b", 1, used=9000))
        until(lambda: watch.was_used is False)
        install(card("a", 0, used=900), card("b", 1))
        until(lambda: watch.was_used)


def test_a_gpu_on_which_torch_cannot_compute_gets_no_job(driver, machine, tmp_path, monkeypatch):
    indexes = replace(find_indexes(), folders=[tmp_path / "wheels"])
    indexes = replace(indexes, env=indexes.env | {"UV_FIND_LINKS": torch_wheel(tmp_path / "wheels")})
    monkeypatch.setattr("evaluator.running.environments.uv.find_indexes", lambda: indexes)
    gpus, ada = [Gpu("GPU-old", "Old card", Path(os.devnull))], driver.user("ada")
    place = ThisMachine(machine, Needs(base=BaseEnvironment(requirements=("torch==99",))), gpus=lambda: gpus)
    submission, worker = driver.submit(ada), Worker("lab", driver.queue, place)
    until(lambda: worker.poll() or "driver on your system is too old" in str(problems(driver.portal, CHAIR)))
    assert driver.latest_run(ada, submission).state == "queued"
    gpus.append(Gpu("GPU-new", "New card", Path(os.devnull)))
    until(lambda: worker.poll() or driver.latest_run(ada, submission).state == "scoring")
    worker.close()
    assert (driver.latest_run(ada, submission).record.device, problems(driver.portal, CHAIR)) == (
        "New card",
        [],
    )
