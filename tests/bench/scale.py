"""One run on a book of any size, with no history: rates, bytes and memory. Meant for --subscriptions 10000000."""

import statistics
from itertools import islice

from tests.bench.audit import private_megabytes
from tests.bench.book import PAID, fill, ids_of, payment
from tests.bench.harness import seconds
from tests.bench.payments import ways
from tests.bench.renewals import renew

SIZES = """
    select relname, pg_total_relation_size(relid), n_dead_tup from pg_stat_user_tables where schemaname = 'openlup'
"""


def _vacuum(bench, db, count):
    """What the dead entries at the head of the due index cost, and what removing them costs."""
    (nothing_due,) = db.execute("select min(due_at) - interval '1 ms' from openlup.subscriptions").fetchone()

    def idle():
        query = "select openlup.run_due(%s)"
        return statistics.median(seconds(lambda: db.execute(query, [nothing_due], prepare=True)) for _ in range(21))

    before = idle()
    # Left to itself, VACUUM passes over the indexes when under 2% of the table's pages have dead rows.
    taken = seconds(lambda: db.execute("vacuum (index_cleanup on) openlup.subscriptions"))
    after = idle()
    detail = f"{before * 1e3:.2f} ms against {after * 1e3:.2f} ms; the vacuum took {taken:.1f} s"
    bench.report(
        f"`run_due` with nothing due, after {count:,} renewals", "time after a vacuum", before / after, "", detail
    )


def run(bench):
    bench.database("scale")
    size, count = bench.subscriptions, min(100_000, bench.subscriptions // 10)
    with bench.connect("scale") as db:
        fill(db, size, paid_cycles=0)
    with bench.connect("scale") as db:

        def sizes():
            db.execute("select pg_stat_force_next_flush()")
            return {name: (total, dead) for name, total, dead in db.execute(SIZES)}

        def wal():
            return db.execute("select pg_current_wal_lsn() - '0/0'").fetchone()[0]

        def rate(work, time, done):
            bench.report(f"{work}, {size:,} subscriptions", detail=f"{done / time:,.0f} a second")

        before, wal_before = sizes(), wal()
        payments = (payment(id, 1, PAID) for id in ids_of("awaiting", size))
        batches = [list(islice(payments, 1000)) for _ in range(count // 1000)]
        pay = ways(db)
        rate("`run_due`", seconds(lambda: renew(db, count // 1000)), count)
        rate("`apply`, 1000 payments", seconds(lambda: [pay["apply"](batch) for batch in batches]), count)
        after, written = sizes(), wal() - wal_before
        singles = list(islice(payments, 2000))
        rate("one `record_payment_success`", seconds(lambda: pay["call"](singles)), len(singles))

        grown = {name: (after[name][0] - before[name][0]) // count for name in after}
        detail = ", ".join(f"{name} {grown[name]}" for name in sorted(grown) if grown[name])
        bench.report("bytes that a paid cycle adds, with indexes", detail=f"{sum(grown.values())}: {detail}")
        dead = ", ".join(
            f"{name} {after[name][1] / count:.1f}" for name in sorted(after) if after[name][1] > count / 20
        )
        bench.report("dead rows that it leaves", detail=dead)
        bench.report("WAL that it writes, just after a checkpoint", detail=f"{written / count / 1000:.0f} kB")
        bench.report("the database", detail=f"{sum(total for total, _ in after.values()) / 1e9:.1f} GB")
        bench.report("the backend's own memory", detail=f"{private_megabytes(db):.0f} MB")
        _vacuum(bench, db, count)
    bench.drop("scale")
