"""Faults that people have met in other billing systems. A 28-day cycle is due and opened on 03-01 at 09:00."""

from tests.shop import TEMPLATE, Shop, at, ok, refusal


def test_two_workers_at_once_and_one_again_later_make_one_request(shop, connect):
    shop.bring_in()
    other = Shop(connect())
    with shop.db.transaction():
        assert shop.run_due("03-01")["opened"] == 1
        assert other.run_due("03-01")["opened"] == 0
    assert other.run_due("03-01 09:05")["opened"] == 0
    assert len(shop.cycles()) == len(shop.requests()) == 1


def test_one_payment_reported_twice_is_applied_once(shop):
    shop.create()
    first = ok(shop.pay("03-01 09:01", payment_ref="p"))
    assert ok(shop.pay("03-01 09:05", payment_ref="p")) == first | {"replayed": True}
    assert shop.date() == at("03-29")
    assert len(shop.events("cycle_paid")) == 1
    assert shop.kept() == []


def test_a_signup_that_arrives_three_times_is_one_subscription(shop):
    assert [ok(shop.create())["replayed"] for _ in range(3)] == [False, True, True]
    other_lines = TEMPLATE | {"lines": [{"variant_id": "tea", "qty": 1}]}
    assert refusal(shop.create(template=other_lines)) == "subscription_exists"
    assert len(shop.cycles()) == len(shop.requests()) == 1


def test_an_attempt_that_is_never_answered_blocks_a_retry_and_needs_attention(shop):
    shop.create("2026-03-01")
    assert refusal(shop.do("retry_payment_now", "2026-03-02")) == "attempt_unanswered"
    assert shop.attention() == ["unanswered_attempt"]
    assert shop.run_due("2026-03-02")["overdue"] == 1
    assert shop.attention() == ["unanswered_attempt"]
    ok(shop.decline("2026-03-02"))
    assert ok(shop.do("retry_payment_now", "2999-01-01"))["attempt"] == 2
    assert shop.attention() == []


def test_one_decline_delivered_four_times_uses_one_rung(shop):
    shop.create()
    assert [ok(shop.decline("03-01"))["replayed"] for _ in range(4)] == [False, True, True, True]
    assert (shop.cycle()["retry_attempt"], shop.cycle()["next_retry_at"]) == (1, at("03-02"))
    assert shop.status() == "active"


def test_a_cancel_after_a_decline_stops_the_retry(shop):
    shop.create()
    shop.decline("03-01")
    ok(shop.do("cancel_subscription", "03-01 15:00"))
    shop.run_due("03-02")
    assert shop.cycle()["status"] == "cancelled"
    assert len(shop.requests()) == 1


def test_manual_retries_use_no_rung(shop):
    shop.create()
    shop.decline("03-01")
    for hour in (10, 11, 12):
        ok(shop.do("retry_payment_now", f"03-01 {hour}:00"))
        assert not ok(shop.decline(f"03-01 {hour}:01"))["replayed"]
    cycle = shop.cycle()
    assert (cycle["retry_attempt"], cycle["next_retry_at"], cycle["status"]) == (1, at("03-02"), "retry_scheduled")


def test_a_payment_after_the_ladder_has_ended_is_applied_and_lifts_the_pause(shop):
    shop.create()
    shop.exhaust()
    assert shop.status() == "paused"
    assert ok(shop.pay("03-13"))["shifted_by_days"] == 12
    assert (shop.cycle()["status"], shop.date(), shop.status()) == ("paid", at("04-10"), "active")


def test_a_skip_during_the_ladder_ends_that_cycle(shop):
    shop.create()
    shop.decline("03-01")
    ok(shop.do("skip_next_cycle", "03-01 12:00"))
    shop.run_due("03-28")
    assert (shop.cycle()["status"], len(shop.requests()), shop.date()) == ("skipped", 1, at("03-29"))


def test_a_payment_that_lands_after_a_cancel_holds_back_the_next_charge(shop):
    shop.create()
    ok(shop.do("cancel_subscription", "03-01 09:01"))
    assert shop.pay("03-01 09:02", payment_ref="p")["error"]["kept"] is True
    ok(shop.do("reactivate_subscription", "03-02"))
    shop.run_due("04-01")
    assert (len(shop.requests()), shop.attention()) == (1, ["payment_held"])
    ok(shop.do("resolve_unapplied_payment", "04-01", payment_id=shop.kept()[0]["id"], note="refunded"))
    assert shop.attention() == []
    assert shop.run_due("04-01")["opened"] == 1


def test_a_last_attempt_that_fails_under_the_owners_pause_needs_recovery(shop):
    shop.create()
    for now in ("03-01", "03-02", "03-05"):
        shop.run_due(now)
        shop.decline(now)
    shop.run_due("03-12")
    ok(shop.do("pause_subscription", "03-12 09:01"))
    ok(shop.decline("03-12 09:02", attempt=4))
    assert refusal(shop.do("resume_subscription", "03-13")) == "dunning_recovery_required"
    ok(shop.do("resume_subscription_from_expired_dunning", "03-13"))
    assert shop.run_due("03-14")["opened"] == 0
    assert shop.run_due("03-15")["opened"] == 1
