"""Search with each plug-in on both executors: ``python -m ... MATRIX RESULTS_DIRECTORY``."""

import sys
from pathlib import Path

import ray

from tune_tae import run_search
from tune_tae.tuning.executors.ray.local_node import LocalNode
from tune_tae.tuning.executors.ray.session import connect_to_local_node
from tune_tae.tuning.resources import ResourceAllocation

sys.path.insert(0, str(Path(__file__).parent))
import absolute_loss  # noqa: F401
import linear_model  # noqa: F401

# Ray passes `sys.path` to its workers, which would then import the plug-ins themselves.
del sys.path[0]

results_directory = Path(sys.argv[2])
options = {"data": sys.argv[1], "results": results_directory, "epochs": 20, "confirm": 0, "cpus": 1}
model_space = {"model": "linear", "latent_dim": [2, 4], "learning_rate": 0.01}
loss_space = {"loss": "absolute", "latent_dim": 4, "widths": "32", "learning_rate": 0.01}
failing_grid = [{"simulate_fault": True}, {"learning_rate": 1e30}, {}]

run_search(**options, name="loss-ray", executor="ray", space=loss_space | {"grid": failing_grid})

# The second search uses the caller's connection to Ray, and must leave it open.
node = LocalNode(ResourceAllocation(1, 1, 0), results_directory / "node.log")
with connect_to_local_node(node):
    run_search(**options, name="model-ray", executor="ray", space=model_space)
    assert ray.is_initialized()
node.terminate_processes()

run_search(**options, name="loss-in-process", executor="in-process", space=loss_space)
run_search(**options, name="model-in-process", executor="in-process", space=model_space)
