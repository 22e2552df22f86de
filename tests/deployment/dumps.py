"""pg_dump and its restores, with no flag but those that choose the format and stop at an error."""

import secrets

FORMATS = ("plain", "custom", "parallel")


def copy_database(cluster, source, target, how="custom", strict=True):
    source, target = (cluster.conninfo(shop.db.info.dbname) for shop in (source, target))
    dump = cluster.folder / f"dump-{secrets.token_hex(4)}"
    options = {"plain": [], "custom": ["-Fc"], "parallel": ["-Fd", "-j2"]}[how]
    cluster.run("pg_dump", *options, "--file", dump, "--dbname", source)
    if how == "plain":
        cluster.run("psql", "-X", "--set=ON_ERROR_STOP=1", "--file", dump, "--dbname", target)
    else:
        jobs = ["-j4"] if how == "parallel" else []
        cluster.run("pg_restore", *(["--exit-on-error"] if strict else []), *jobs, "--dbname", target, dump)
