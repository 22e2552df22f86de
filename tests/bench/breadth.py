"""Every command, view and function, through each interface, on a small book and a large one."""

import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict

from extension import ROOT
from openlup.client import Client
from tests.bench.book import PAID_CYCLES, book, ids_of, subscription_id
from tests.bench.harness import seconds
from tests.bench.renewals import renew
from tests.shop import Shop, ok
from tests.tour import five_years, tour, went_through

ONE = subscription_id(1)

READS = {
    "explain_schedule": f"select * from openlup.explain_schedule('{ONE}')",
    "schedule_as_of": f"select openlup.schedule_as_of('{ONE}', now())",
    "preview": f"""select openlup.preview('[{{"command": "skip_next_cycle", "subscription_id": "{ONE}"}}]')""",
    "needs_attention, of one": f"select * from openlup.needs_attention where subscription_id = '{ONE}'",
    "needs_attention, all": "select count(*) from openlup.needs_attention",
    "dead_letters": "select * from openlup.dead_letters",
    "doctor": "select * from openlup.doctor()",
    "check_readiness": "select openlup.check_readiness()",
    "prune": "select openlup.prune()",
    "forecast, 30 days": "select * from openlup.forecast('2027-03-01Z', '2027-03-31Z')",
    "shifts_by_day": "select * from openlup.shifts_by_day",
    "dunning_funnel": "select * from openlup.dunning_funnel",
}

COMMAND_LINES = [
    ["doctor"],
    ["explain", ONE],
    ["shifts", ONE],
    ["shifts"],
    ["forecast"],
    ["verify"],
    ["export"],
    ["report"],
]


def _through_sql(db):
    def call(command):
        arguments = dict(command)
        assert went_through(Shop(db).call(arguments.pop("command"), **arguments))

    return call


def _through_client(db):
    def call(command):
        arguments = dict(command)
        getattr(Client(db), arguments.pop("command"))(**arguments)

    return call


def _one_by_one(call, ids, cycle):
    times = defaultdict(list)
    for id in ids:
        for command in tour(id, cycle):
            times[command["command"]].append(seconds(lambda command=command: call(command)))
    return {name: statistics.median(each) for name, each in times.items()}


def _in_batches(shop, ids, cycle):
    times = {}
    for batch in zip(*(tour(id, cycle) for id in ids), strict=True):
        results = []
        time = seconds(lambda batch=batch, results=results: results.extend(shop.apply(batch)))
        assert all(map(went_through, results))
        times[batch[0]["command"]] = time / len(batch)
    return times


def _commands(bench, large, size, small, small_size):
    ids, cycle = ids_of("idle", size), PAID_CYCLES + 1
    with bench.connect(large) as db, bench.connect(small) as other:
        shop, old = Shop(db), [f"old_{n}" for n in range(20)]
        for id in old:
            assert all(map(ok, shop.apply(list(five_years(id)))))
        base = _one_by_one(_through_sql(other), ids_of("idle", small_size)[:20], cycle)
        ways = {
            "SQL, large book": _one_by_one(_through_sql(db), ids[:20], cycle),
            "SQL, five years of cycles": _one_by_one(_through_sql(db), old, 261),
            "client": _one_by_one(_through_client(db), ids[20:40], cycle),
            "in a batch of 1000": _in_batches(shop, ids[40:1040], cycle),
        }
        ways["SQL, large book"]["erase_client"], base["erase_client"] = (
            seconds(lambda c=connection, id=id: ok(Shop(c).call("erase_client", client_ref=f"client_{id[4:]}")))
            for connection, id in ((db, ids[0]), (other, ids_of("idle", small_size)[0]))
        )
    for name in sorted(base):
        detail = "; ".join(f"{way} {times[name] * 1e6:.0f} us" for way, times in ways.items() if name in times)
        bench.report(
            f"`{name}`", "time with a tenth of the data", ways["SQL, large book"][name] / base[name], "", detail
        )


def _compare(bench, label, work, large, small):
    long, short = work(large), work(small)
    bench.report(label, "time with a tenth of the data", long / short, "", f"{long * 1e3:,.1f} ms")


def _under_a_long_transaction(bench, name, size):
    batches = size // 10_000
    with bench.connect(name) as db, bench.connect(name) as idle:
        idle.execute("begin isolation level repeatable read; select 1")
        times = [seconds(lambda: renew(db)) for _ in range(batches)]
    # Means, since the cost falls on the few calls that look from the start of the queue.
    first, last = (statistics.mean(part) for part in (times[:20], times[-20:]))
    work = f"`run_due` after {batches * 1000:,} renewals under a long transaction"
    bench.report(work, "time at its start", last / first, "", f"{last * 1e3:.0f} us a cycle")


def run(bench):
    (large, size), (small, small_size) = book(bench), book(bench, 10)
    for label, query in READS.items():

        def read(name, query=query):
            with bench.connect(name) as db:
                first = seconds(lambda: db.execute(query))
                return first if first > 0.5 else min(seconds(lambda: db.execute(query)) for _ in range(5))

        _compare(bench, f"`{label}`", read, large, small)
    for words in COMMAND_LINES:

        def command_line(name, words=words):
            with tempfile.TemporaryDirectory() as folder:
                output = [f"{folder}/output"] * (words[0] in ("export", "report"))
                command = [sys.executable, "-m", "openlup", *words, *output, "--dsn", bench.conninfo(name)]
                done = []
                time = seconds(lambda: done.append(subprocess.run(command, cwd=ROOT / "python", capture_output=True)))
                assert done[0].returncode in (0, 1), done[0].stderr
                return time

        _compare(bench, f"`openlup {' '.join(words)}`", command_line, large, small)
    _commands(bench, large, size, small, small_size)
    _under_a_long_transaction(bench, large, size)
