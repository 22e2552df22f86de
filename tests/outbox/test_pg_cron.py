import pytest

from openlup.demo.cluster import Installation, temporary_cluster
from tests.pages import blocks
from tests.shop import INSTALL, Shop
from tests.waiting import eventually

# Background workers, so that pg_cron opens no connection to whatever listens on localhost.
SETTINGS = {"shared_preload_libraries": "pg_cron", "cron.use_background_workers": "on", "fsync": "off"}


@pytest.mark.skipif(not (Installation().extensions / "pg_cron.control").exists(), reason="pg_cron is not installed")
def test_the_documented_job_renews(extension_files):
    with temporary_cluster(extension_files, SETTINGS) as cluster:
        with cluster.connect() as db:
            db.execute(INSTALL)
            Shop(db).bring_in("2020-01-01")
            (documented,) = blocks("events.md", 'sql title="pg_cron"')
            db.execute(documented)
            # This spares the wait for the next full minute.
            db.execute("select cron.alter_job(jobid, '@reboot') from cron.job")
        cluster.stop()
        cluster.start()
        with cluster.connect() as db:
            assert len(eventually(Shop(db).requests)) == 1
