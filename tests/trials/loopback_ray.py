"""Run a Ray cluster that stays on loopback: print its address, and stop when input ends.

Left to itself, Ray finds its address by opening a socket towards a public name server, and its
API server asks the cloud metadata addresses who it is, even with usage statistics and the
dashboard off. ENVIRONMENT prevents the first, and the API server is never started.
"""

import os
import sys

ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: use the loopback address only
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}

if __name__ == "__main__":
    os.environ.update(ENVIRONMENT)
    import ray
    from ray._private import node, services

    # If a later Ray has moved either switch, stop here instead of reaching out.
    assert not services.ray_constants.ENABLE_RAY_CLUSTER
    assert callable(node.Node.start_api_server)
    node.Node.start_api_server = lambda *args, **options: None
    cluster = ray.init(
        "local",
        num_cpus=2,
        num_gpus=0,
        resources={"TPU": 0},  # looking for TPUs also asks a metadata address
        object_store_memory=80 << 20,
        include_dashboard=False,
        log_to_driver=False,
        _node_ip_address="127.0.0.1",
        _temp_dir=sys.argv[1],
    )
    print(cluster.address_info["gcs_address"], flush=True)
    sys.stdin.read()
    ray.shutdown()
