import socket
from types import SimpleNamespace

import pytest

from tune_tae import UserError
from tune_tae.core.config import ResourceConfig
from tune_tae.core.threads import count_available_cpus
from tune_tae.core.workload import Workload
from tune_tae.tuning.memory import get_available_memory
from tune_tae.tuning.resources import (
    NodeResources,
    ResourceAllocation,
    ResourceRequest,
    allocate_resources,
)

GIB = 2**30
CPU_NODE, GPU_NODE = NodeResources(16, 0, 64 * GIB), NodeResources(16, 2, 64 * GIB)


def test_slurm_request_limits_cpu_count(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "6")
    assert count_available_cpus() == 6


@pytest.mark.parametrize(
    ("config", "request_values", "nodes", "expected"),
    [
        ({}, {}, [CPU_NODE], (16, 1, 0)),
        ({}, {}, [CPU_NODE] * 3, (30, 1, 0)),
        ({"cpus": 6, "cpus_per_trial": 4}, {}, [CPU_NODE], (1, 4, 0)),
        ({"cpus_per_trial": 24}, {}, [CPU_NODE] * 2, (2, 16, 0)),
        ({"cpus_per_trial": 10}, {}, [CPU_NODE] * 2, (2, 10, 0)),
        ({"cpus_per_trial": 32}, {}, [GPU_NODE, NodeResources(64, 0, 64 * GIB)], (1, 16, 0.25)),
        ({"trials_per_gpu": 3}, {}, [GPU_NODE, CPU_NODE], (6, 1, 0.3333)),
        ({}, {"workload": Workload(10, 2, 30)}, [GPU_NODE], (16, 1, 0)),
        ({}, {"workload": Workload(100, 2, 30)}, [GPU_NODE], (8, 1, 0.25)),
        ({}, {"workload": Workload(10, 2, 30), "device": "cuda"}, [GPU_NODE], (8, 1, 0.25)),
        ({}, {"device": "cpu"}, [GPU_NODE], (16, 1, 0)),
        ({}, {"model_bytes": 20 * GIB}, [CPU_NODE, NodeResources(16, 0, 8 * GIB)], (3, 1, 0)),
        ({}, {"model_bytes": 900 * GIB}, [CPU_NODE], (1, 1, 0)),
    ],
)
def test_allocation_fits_every_node(config, request_values, nodes, expected):
    request = ResourceRequest(30, **request_values)
    allocation = allocate_resources(ResourceConfig(**config), request, nodes)
    assert allocation == ResourceAllocation(*expected)


def test_cuda_without_gpu_raises_user_error():
    with pytest.raises(UserError, match="--device is 'cuda'"):
        allocate_resources(ResourceConfig(), ResourceRequest(1, device="cuda"), [CPU_NODE])


def create_cgroup_v2(directory, limit):
    stat = f"anon 1\ninactive_file {GIB}\n"
    values = {"memory.max": limit, "memory.current": 3 * GIB, "memory.stat": stat}
    return {f"sys/fs/cgroup/{directory}/{name}": value for name, value in values.items()}


CGROUP_V1 = {
    "proc/self/cgroup": "5:cpu,cpuacct:/\n4:memory:/docker/id\n0::/\n",
    # A container mounts its own cgroup at the root, and not at the path that is listed.
    "sys/fs/cgroup/memory/memory.limit_in_bytes": 6 * GIB,
    "sys/fs/cgroup/memory/memory.usage_in_bytes": 2 * GIB,
    "sys/fs/cgroup/memory/memory.stat": f"total_inactive_file {GIB}\n",
}
CGROUP_V2_PARENT_LIMIT = {
    "proc/self/cgroup": "0::/job/step\n",
    **create_cgroup_v2("job", 8 * GIB),
    **create_cgroup_v2("job/step", "max"),
}


@pytest.mark.parametrize(
    ("files", "variables", "expected_gib"),
    [
        ({}, {}, 100),
        (CGROUP_V1, {}, 5),
        (CGROUP_V2_PARENT_LIMIT, {}, 6),
        ({"proc/self/cgroup": "0::/\n", **create_cgroup_v2(".", 500 * GIB)}, {}, 100),
        (CGROUP_V2_PARENT_LIMIT, {"MEM_PER_NODE": "4096"}, 3),
        ({}, {"MEM_PER_CPU": "1024", "CPUS_ON_NODE": "8"}, 7),
        ({}, {"MEM_PER_NODE": "0"}, 100),
    ],
)
def test_available_memory_is_the_minimum_of_the_limits(
    files, variables, expected_gib, tmp_path, monkeypatch
):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100 * GIB))
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=GIB))
    for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE"):
        monkeypatch.setenv(f"SLURM_{name}", variables.get(name, ""))
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    assert get_available_memory(tmp_path) == expected_gib * GIB


def test_address_without_listener_raises_user_error(search, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match="cannot connect to a Ray cluster"):
            search(executor="ray", address=f"127.0.0.1:{unused.getsockname()[1]}")
    assert not any((tmp_path / "runs").iterdir())


def test_unsupported_ray_version_raises_user_error(search, monkeypatch):
    monkeypatch.setattr("ray.__version__", "2.610.0")
    with pytest.raises(UserError, match=r"version 2\.61\.x, got 2\.610\.0"):
        search(executor="ray", address="ray://unused")
