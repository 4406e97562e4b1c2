"""A Dask cluster on this machine, as joblib's backend."""

from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster
from joblib import parallel_config


@contextmanager
def local_cluster(workers):
    """Inside it, all labelling runs on `workers` processes. It listens on loopback only."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        # Dask makes workers give freed memory back at once, which slows NumPy's many temporaries severalfold.
        dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}),
        LocalCluster(
            n_workers=workers,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            **options,
        ) as cluster,
        Client(cluster) as client,
        parallel_config(backend="dask", n_jobs=-1),
    ):
        yield client
