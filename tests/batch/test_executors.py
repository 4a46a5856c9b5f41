"""Batches on real worker processes and on a Dask cluster, with injected failures."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import ctlog
from ctlog.batch import cluster_executor, run_batch
from tests.helpers.batch_files import get_names, read_statuses, wait_until, write_scan


def list_workers():
    with suppress(psutil.NoSuchProcess):
        children = psutil.Process().children()
        return [child for child in children if "ctlog.batch.worker" in child.cmdline()]
    return []


def start_cluster(worker_count, **options):
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        **options,
    )


def test_run_batch_worker_killed_twice_fails_only_its_log(scans, output):
    write_scan(scans / "b.nrrd", 1)
    with ThreadPoolExecutor(1) as executor:
        batch = executor.submit(run_batch, scans, output, workers=1)
        (first_worker,) = wait_until(list_workers)
        first_worker.kill()
        (second_worker,) = wait_until(lambda: set(list_workers()) - {first_worker})
        second_worker.kill()
        assert "died" in batch.result().failed[0].error
    assert read_statuses(output) == {"a": "failed", "b": "ok"}
    assert not list_workers()


def test_run_batch_timeout_stops_the_worker(scans, output):
    assert "--timeout" in run_batch(scans, output, timeout_s=0.01).failed[0].error


def test_batch_kills_benchmark_passes_on_a_small_batch():
    script = Path(__file__).parents[2] / "benchmarks" / "batch_kills.py"
    subprocess.run([sys.executable, script, "--logs", "11", "--kills", "2"], check=True)


def test_run_batch_killed_cluster_worker_loses_no_log(scans, output):
    for seed in range(1, 6):
        write_scan(scans / f"{seed}.nrrd", seed % 2)
    with start_cluster(2) as cluster, ThreadPoolExecutor(1) as executor:
        batch = executor.submit(run_batch, scans, output, scheduler=cluster.scheduler_address)
        states = cluster.scheduler.workers
        busy_states = wait_until(
            lambda: [state for state in [*states.values()] if state.processing]
        )
        psutil.Process(busy_states[0].pid).kill()
        assert len(batch.result().made) == 6
    expected_log = ctlog.Segmenter().segment(ctlog.read_scan(scans / "a.nrrd"))
    np.testing.assert_array_equal(ctlog.load_log(output / "a").labels, expected_log.labels)


def test_run_batch_watch_restarted_scheduler_loses_no_log(scans, output, caplog):
    stop_event, records = threading.Event(), []
    options = {"settle_s": 0, "progress": lambda record, _: records.append(record)}
    with ThreadPoolExecutor(1) as executor:
        try:
            with start_cluster(0) as cluster:  # without workers, the first log stays pending
                options["scheduler"], port = cluster.scheduler_address, cluster.scheduler.port
                batch = executor.submit(
                    run_batch, scans, output, watch=True, stop=stop_event, **options
                )
                wait_until(lambda: cluster.scheduler.tasks)
            wait_until(lambda: "lost the scheduler" in caplog.text)
            write_scan(scans.parent / "b.nrrd", 1).rename(scans / "b.nrrd")
            with start_cluster(1, scheduler_port=port, processes=False):
                wait_until(lambda: len(records) == 2 or batch.done())
        finally:
            stop_event.set()
        assert get_names(batch.result().made) == ["a", "b"]


def test_run_batch_scheduler_lost_beyond_timeout_fails_pending_logs(scans, output, monkeypatch):
    monkeypatch.setattr(cluster_executor, "_RECONNECT_TIMEOUT_S", 0)
    with ThreadPoolExecutor(1) as executor:
        with start_cluster(0) as cluster:
            batch = executor.submit(run_batch, scans, output, scheduler=cluster.scheduler_address)
            wait_until(lambda: cluster.scheduler.tasks)
        assert "unreachable" in batch.result().failed[0].error
