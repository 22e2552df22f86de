"""Filling the outbox, looking into it, and waiting on what drains it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.shop import TEMPLATE, at, ok

PRICED = "subscription.pricing_updated"

#: Seconds. It only bounds a test that has already failed.
PATIENCE = 120


def announce(shop, ids, count):
    """Import subscriptions, each with `count` PRICED events in a row, whose snapshots are numbered from 0."""
    terms = {
        "command": "import_subscription",
        "client_ref": "c",
        "template": TEMPLATE,
        "next_cycle_at": at("2099-01-01"),
    }
    commands = [terms | {"subscription_id": id} for id in ids]
    commands += [
        {"command": "set_pricing", "subscription_id": id, "pricing_snapshot": {"n": n}}
        for id in ids
        for n in range(count)
    ]
    for start in range(0, len(commands), 5000):
        for result in shop.apply(commands[start : start + 5000]):
            ok(result)


def outbox(shop, event_type=None):
    query = "select * from openlup.outbox where event_type = coalesce(%s, event_type) order by event_id"
    return shop.rows(query, event_type)


def end_waits(shop):
    """Leases, back-offs and snoozes run on the server's clock. This ends them all now."""
    shop.db.execute("update openlup.outbox set available_at = now() where available_at > now() and waits_for is null")


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


@contextmanager
def running(worker):
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(worker.run)
        try:
            yield
        finally:
            worker.stop()
        run.result(PATIENCE)
