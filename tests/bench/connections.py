"""What openlup costs those who barely use it: a new connection, and an UPDATE that its guards have no interest in."""

import statistics
from random import Random

from tests.bench.book import PAID, PAID_CYCLES, book, ids_of, payment
from tests.bench.harness import median_ratio, race, seconds
from tests.bench.payments import ways


def run(bench):
    name, size = book(bench)
    ids = ids_of("awaiting", size)
    with bench.connect(name) as db:
        db.execute("create function bench.empty() returns void language plpython3u as 'pass'")
        ours, empty = [], []
        for _ in range(21):
            with bench.connect(name) as fresh:
                pay = ways(fresh)["call"]
                ours.append(seconds(lambda pay=pay: pay([payment(ids.pop(), PAID_CYCLES + 1, PAID)])))
            with bench.connect(name) as fresh:
                empty.append(seconds(lambda fresh=fresh: fresh.execute("select bench.empty()")))
        detail = f"{statistics.median(ours) * 1e3:.1f} ms against {statistics.median(empty) * 1e3:.1f} ms"
        against = "time of an empty PL/Python function"
        bench.report("first payment on a new connection", against, median_ratio(ours, empty), "<= 5", detail)
        _guards(bench, db, ids_of("idle", size))


def _guards(bench, db, ids):
    chance = Random(0)
    update = (
        "update openlup.subscriptions set payment_method_kind = md5(random()::text) where subscription_id = any(%s)"
    )
    with bench.connect(db.info.dbname) as unguarded:
        unguarded.execute("set session_replication_role = replica")
        for rows, statements in ((1, 200), (1000, 2)):

            def work(connection, rows=rows, statements=statements):
                return lambda: [
                    connection.execute(update, [chance.sample(ids, rows)], prepare=True) for _ in range(statements)
                ]

            times = race(41, guarded=work(db), bare=work(unguarded))
            detail = f"{statistics.median(times['guarded']) / statements / rows * 1e6:.0f} us a row"
            label = f"an UPDATE of {rows} subscription{'s' * (rows > 1)} that leaves status and date alone"
            bench.report(label, "time with no guard", median_ratio(times["guarded"], times["bare"]), "<= 1.1", detail)
