"""Ways for a throwaway cluster to fail under load. Each returns once the server takes connections again."""

import os
import signal
from contextlib import suppress

import psycopg

from openlup.demo.cluster import ClusterError
from tests.faults.line import Line, eventually, reconnect


def _busy_backend(watch):
    """One of the load's, in a transaction that has written or locked something."""
    query = "select pid from pg_stat_activity where application_name = %s and backend_xid is not null order by random()"
    return eventually(lambda: watch.execute(query, [Line.APPLICATION]).fetchone())[0]


def terminate_backend(cluster, watch):
    eventually(lambda: watch.execute("select pg_terminate_backend(%s)", [_busy_backend(watch)]).fetchone()[0])


def sigkill_backend(cluster, watch):
    """The server answers by dropping every connection and replaying its log."""
    os.kill(_busy_backend(watch), signal.SIGKILL)
    with suppress(psycopg.OperationalError):
        watch.execute("select pg_sleep(300)")


def sigkill_server(cluster, watch):
    postmaster = int((cluster.data / "postmaster.pid").read_text().split()[0])
    children = [pid for (pid,) in watch.execute("select pid from pg_stat_activity")]
    _busy_backend(watch)
    for pid in (postmaster, *children):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    # A start is refused until the last of the old processes has gone.
    eventually(lambda: cluster.start() or True, ClusterError)


def stop_server_without_checkpoint(cluster, watch):
    _busy_backend(watch)
    cluster.stop("immediate")
    cluster.start()


KILLS = (terminate_backend, sigkill_backend, sigkill_server, stop_server_without_checkpoint)


def strike(cluster, kill):
    with reconnect(cluster.conninfo()) as watch:
        kill(cluster, watch)
    reconnect(cluster.conninfo()).close()
