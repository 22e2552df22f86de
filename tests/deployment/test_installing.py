from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from tests.deployment.catalog import describe
from tests.deployment.stock import OTHER_SUPERUSER, STRANGER, assert_guarded
from tests.shop import INSTALL, TEMPLATE, Shop, ok

CREATE = "create extension openlup cascade"


def test_a_call_before_migrate_says_what_to_run(empty_database):
    shop = empty_database()
    shop.db.execute(CREATE)
    for call in (shop.create, shop.claim, lambda: shop.run_due("03-01"), lambda: shop.call("preview", commands="[]")):
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="no tables") as refused:
            call()
        assert refused.value.diag.message_hint == "Run: select openlup.migrate();"


def test_migrating_again_changes_nothing(stocked):
    before = stocked.everything(), describe(stocked.db)
    assert stocked.call("migrate") == stocked.value("select max(revision) from openlup.migrations")
    assert (stocked.everything(), describe(stocked.db)) == before


def test_migrate_puts_back_a_guard_or_view_that_was_dropped_or_disabled(stocked):
    before = describe(stocked.db)
    stocked.db.execute("""
        drop trigger guard_append_only on openlup.schedule_shifts;
        alter table openlup.subscriptions disable trigger user;
        drop view openlup.needs_attention""")
    stocked.call("migrate")
    assert describe(stocked.db) == before
    assert_guarded(stocked)


def test_several_first_migrations_at_once_all_succeed(cluster, empty_database, db):
    shop = empty_database()
    shop.db.execute(CREATE)

    def migrate(_):
        with cluster.connect(shop.db.info.dbname) as connection:
            return Shop(connection).call("migrate")

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(migrate, range(4)))) == 1
    assert describe(shop.db) == describe(db)


def test_tables_made_from_other_text_are_refused(shop):
    shop.db.execute("update openlup.migrations set sha256 = 'other' where revision = 1")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match=r"0001_\w+\.sql was run from other text"):
        shop.call("migrate")


def test_the_tables_belong_to_the_installer_whoever_migrates(empty_database, db):
    shop = empty_database()
    shop.db.execute(f"{CREATE}; set session authorization {OTHER_SUPERUSER}; select openlup.migrate()")
    assert describe(shop.db) == describe(db)


def test_installing_leaves_the_search_path_as_it_was(empty_database):
    shop = empty_database()
    with shop.db.transaction():
        shop.db.execute(f"set local search_path = mine, public; {INSTALL}")
        assert shop.value("show search_path") == "mine, public"


@pytest.mark.parametrize(
    ("setup", "culprit"),
    [
        (f"create schema openlup authorization {STRANGER}", STRANGER),
        (f"create schema openlup; grant create on schema openlup to {STRANGER}", STRANGER),
        ("create schema openlup; grant create on schema openlup to public", "PUBLIC"),
        (f"create schema openlup; create table openlup.t (); alter table openlup.t owner to {STRANGER}", STRANGER),
        (
            "create schema openlup; create function openlup.f() returns int return 1;"
            f"alter function openlup.f owner to {STRANGER}",
            STRANGER,
        ),
        (f"alter default privileges grant create on schemas to {STRANGER}", STRANGER),
    ],
)
def test_a_schema_that_an_unprivileged_role_controls_is_refused(empty_database, setup, culprit):
    shop = empty_database()
    shop.db.execute(setup)
    with pytest.raises(errors.InsufficientPrivilege, match=f"but {culprit} owns it"):
        shop.db.execute(CREATE)
    assert shop.value("select count(*) from pg_extension where extname <> 'plpgsql'") == 0


@pytest.mark.parametrize("schema", ["openlup_internal", "openlup_kernel"])
def test_the_other_schemas_are_never_taken_over(empty_database, schema):
    shop = empty_database()
    shop.db.execute(f"create schema {schema} authorization {STRANGER}")
    with pytest.raises(errors.DuplicateSchema):
        shop.db.execute(CREATE)


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII", "EUC_JP"])
def test_a_database_that_is_not_utf8_is_refused(empty_database, encoding):
    shop = empty_database(f"encoding '{encoding}'")
    shop.db.execute("set client_encoding = utf8")
    with pytest.raises(errors.FeatureNotSupported, match=f"needs a UTF8 database, and this one is {encoding}"):
        shop.db.execute(CREATE)


@pytest.mark.parametrize(("encoding", "word"), [("LATIN1", "crème"), ("SJIS", "表ソ"), ("WIN1251", "кофе")])
def test_a_client_in_another_encoding_installs_and_stores_the_same_text(cluster, empty_database, encoding, word):
    shop = empty_database()
    shop.db.execute(f"set client_encoding = {encoding}")
    shop.db.execute(INSTALL)
    ok(shop.create(id=word, client_ref=word, template=TEMPLATE))
    ok(shop.pay("03-01", id=word, payment_ref=word))
    with pytest.raises(errors.InvalidParameterValue, match=f"to '{word}'"):
        shop.db.execute("update openlup.subscriptions set status = %s", [word])
    with cluster.connect(shop.db.info.dbname) as utf8:
        assert Shop(utf8).subscription(word)["client_ref"] == Shop(utf8).cycle(1, word)["payment_ref"] == word
