from types import SimpleNamespace

import pytest
import torch

from dynamictrf.devices import available_memory, choose_device
from dynamictrf.errors import UserError
from dynamictrf.settings.operations import GPU_POOL_VARIABLE

V2 = "memory.max", "memory.current", "inactive_file"
V1 = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"


@pytest.mark.parametrize(
    ("listed", "limited", "names"),
    [
        ("0::/", "", V2),
        ("0::/jobs/7/step", "jobs/7", V2),
        ("5:cpu:/\n4:memory:/docker/abc", "memory", V1),
    ],
)
def test_a_containers_or_a_jobs_memory_limit_counts(tmp_path, listed, limited, names):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(listed + "\n")
    folder = tmp_path / "sys/fs/cgroup" / limited
    folder.mkdir(parents=True)
    limit, usage, cache = names
    (folder / usage).write_text("7000\n")
    (folder / "memory.stat").write_text(f"anon 5000\n{cache} 2000\n")
    (folder / limit).write_text("10000\n")
    assert available_memory(tmp_path) == 5000
    (folder / limit).write_text("max\n")
    assert available_memory(tmp_path) > 10_000


@pytest.mark.skipif(torch.cuda.is_available(), reason="Here torch can use the GPU.")
def test_the_gpu_pool_does_not_fall_back_to_the_cpu_beside_a_gpu(monkeypatch, capsys):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("NVIDIA_VISIBLE_DEVICES", "0")
    assert choose_device().type == "cpu"
    assert "cannot use it" in capsys.readouterr().err

    monkeypatch.setenv(GPU_POOL_VARIABLE, "1")
    with pytest.raises(UserError, match="driver"):
        choose_device()
    assert choose_device("cpu").type == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device().type == "cpu"


def test_cudnn_attention_is_turned_off_on_a_gpu(monkeypatch):
    made = SimpleNamespace(device=torch.device("cuda:0"))
    monkeypatch.setattr(torch, "zeros", lambda *_, **__: made)
    torch.backends.cuda.enable_cudnn_sdp(True)
    assert choose_device("cuda") == made.device
    assert not torch.backends.cuda.cudnn_sdp_enabled()
