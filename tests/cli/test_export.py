import csv
import json

from tests.shop import INSTALL, TEMPLATE, Shop, at, calendar, ok

CARRIED = """
select subscription_id, client_ref, status, next_cycle_at, template::text, pricing_snapshot::text, payment_method_ref,
       payment_method_kind, timezone, anchor, policy, last_cycle_number, due_at
from openlup.subscriptions order by 1
"""


def rows_of(file):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_what_is_exported_loads_elsewhere_as_the_same_book(cli, openlup, shop, second_db, tmp_path):
    awkward = ["=1+1", "'=1", "00123", " padded ", "a,b;c", 'say "hi"', "two\r\nlines", "e\u0308", "#N/A", "\x1b[2J"]
    for text in awkward:
        lines = [{"variant_id": text, "qty": 1000, "sort_order": 5}, {"variant_id": "x", "qty": 1, "is_addon": True}]
        template = TEMPLATE | {"currency": "eur", "region_code": text, "lines": lines, "size_constraint": {"n": text}}
        ok(shop.bring_in(id=text, client_ref=text, payment_method_ref=text, template=template, status="paused"))
    ok(shop.create("01-31", template=calendar("month") | {"edit_window_hours": 0}, timezone="Europe/Berlin"))
    ok(shop.pay("01-31"))
    shop.value("""select openlup.set_pricing('s', '{"net": 19.90, "rate": 0.10000000000000000001}')""")
    ok(shop.bring_in("03-01 09:00:00.000001", id="skipper"))
    ok(shop.do("skip_next_cycle", "02-01", "skipper"))
    file = tmp_path / "book.csv"
    assert cli("export", file) == (0, "", "Exported 12 subscriptions.\n")
    assert not [cell for row in rows_of(file) for cell in row.values() if cell.startswith(tuple("=+-@\t\r "))]
    assert file.stat().st_mode & 0o077 == 0

    second_db.execute(INSTALL)
    assert openlup("import", file, "--allow-past-dates", "--dsn", second_db.info.dsn).code == 0
    assert Shop(second_db).rows(CARRIED) == shop.rows(CARRIED)


def test_a_calendar_schedule_that_was_slid_goes_on_alike_in_both_places(cli, openlup, shop, second_db, tmp_path):
    ok(shop.bring_in("01-31", template=calendar("month")))
    ok(shop.do("slide_next_cycle", "01-02", new_next_cycle_at=at("02-10 15:00")))
    cli("export", tmp_path / "book.csv")
    second_db.execute(INSTALL)
    assert openlup("import", tmp_path / "book.csv", "--allow-past-dates", "--dsn", second_db.info.dsn).code == 0
    for place in (shop, Shop(second_db)):
        place.run_due("02-10 15:00")
        ok(place.pay("02-10 15:00"))
        assert place.date() == at("03-10 15:00")


def test_what_the_file_cannot_carry_is_marked_and_then_refused(cli, openlup, shop, second_db, tmp_path):
    for id in ("charging", "declined", "overpaid"):
        ok(shop.create(id=id))
    ok(shop.decline("03-01", id="declined"))
    ok(shop.pay("03-01", id="overpaid", payment_ref="first"))
    shop.pay("03-02", id="overpaid", payment_ref="second")
    shop.pay("03-02", id="nobody")
    for id in ("leaving", "resting", "plain"):
        ok(shop.bring_in("2099-01-01", id=id))
    ok(shop.do("cancel_at_period_end", "03-01", "leaving"))
    ok(shop.do("pause_until", "03-01", "resting", resume_at=at("06-01")))
    file = tmp_path / "book.csv"
    ran = cli("export", file)
    assert ran.code == 1 and "5 subscriptions" in ran.err and "1 unapplied payment for unknown" in ran.err
    assert {row["subscription_id"]: row["not_carried"] for row in rows_of(file)} == {
        "charging": "unanswered charge", "declined": "unpaid cycle", "overpaid": "unapplied payment",
        "leaving": "cancel_at_period_end", "resting": "pause_until", "plain": "",
    }  # fmt: skip

    second_db.execute(INSTALL)
    ran = openlup("import", file, "--allow-past-dates", "--json", "--dsn", second_db.info.dsn)
    assert [row["column"] for row in json.loads(ran.out)] == ["not_carried"] * 5
    assert second_db.execute("select subscription_id from openlup.subscriptions").fetchall() == [("plain",)]


def test_an_export_that_fails_leaves_the_earlier_file(openlup, second_db, tmp_path):
    file = tmp_path / "book.csv"
    file.write_text("earlier")
    ran = openlup("export", file, "--dsn", second_db.info.dsn)
    assert ran.code == 3 and "openlup migrate" in ran.err
    assert list(tmp_path.iterdir()) == [file] and file.read_text() == "earlier"


def test_standard_output_is_utf8_in_any_locale(spawn, shop):
    ok(shop.bring_in(client_ref="Zoë 酚"))
    process = spawn("export", "--dsn", shop.db.info.dsn, env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    assert "s,Zoë 酚,active" in process.communicate()[0]
