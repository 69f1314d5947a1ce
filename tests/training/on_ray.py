"""Runs a sweep and the arena on a two-node Ray cluster, and takes a busy node away.

Start it by scripts/loopback.sh.
"""

import os
import socket
import sys
import threading
import time
from pathlib import Path

import ray
from ray.cluster_utils import Cluster

from training.arena import command as arena
from training.cli.command import status_of
from training.sweep import command as sweep


def take_away(cluster, node, lost):
    while not (
        ray.is_initialized() and list(Path("ray").rglob("config.toml"))
    ) or ray.available_resources().get("CPU"):
        time.sleep(0.01)
    cluster.remove_node(node, allow_graceful=False)
    lost.set()


def main():
    assert not [
        name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))
    ], "not on loopback"
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112  (or other tests starve the workers)
    small = {"num_cpus": 1, "object_store_memory": 100 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args=small | {"include_dashboard": False})
    try:
        lost = threading.Event()
        threading.Thread(
            target=take_away, args=(cluster, cluster.add_node(**small), lost), daemon=True
        ).start()
        assert (
            sweep.main(["--config", "sweep.toml", "--out", "ray", "--ray-address", cluster.address])
            == 0
        )
        assert lost.is_set()
        Path("wide.toml").write_text("threads = 3")
        assert (
            status_of(sweep.main, ["--config", "wide.toml", "--ray-address", cluster.address]) == 2
        )
        assert arena.main([*sys.argv[1:], "--ray-address", cluster.address]) == 0
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main()
