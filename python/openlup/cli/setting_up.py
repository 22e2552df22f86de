"""`install` puts the extension's files on a server, and `migrate` puts openlup in a database."""

import shlex
import sys
from pathlib import Path

from .. import __version__
from ..demo.cluster import ClusterError, Installation
from .connection import connect
from .extension_files import extension_files
from .failure import CommandError, Exit
from .terminal import say, warn


def install(pg_config: str | None, destdir: Path | None) -> None:
    server = Installation(pg_config)
    try:
        server.require_supported_version()
        folder = destdir / server.extensions.relative_to("/") if destdir else server.extensions
    except ClusterError as error:
        raise CommandError(str(error), Exit.SERVER) from error
    files = extension_files()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # The control file goes last and each arrives whole, since a running server may read them at any time.
        for name in sorted(files, key=lambda name: name.endswith(".control")):
            draft = folder / f".{name}.new"
            draft.write_text(files[name], "utf-8")
            draft.chmod(0o644)
            draft.replace(folder / name)
    except PermissionError as error:
        again = ["sudo", sys.executable, "-m", "openlup", "install", "--pg-config", server.programs / "pg_config"]
        advice = "Choose another --destdir." if destdir else f"Run it as root: {shlex.join(map(str, again))}"
        raise CommandError(f"no permission to write in {folder}\n{advice}") from error
    say(f"Installed openlup {__version__} for PostgreSQL {server.major} in {folder}")
    if problem := server.missing_python():
        warn(problem)
    say("Next, as a superuser, for each database that is to have it: openlup migrate --dsn dbname=NAME")


def migrate(dsn: str) -> None:
    # One transaction, so that no caller meets the new code with the old tables.
    with connect(dsn) as connection, connection.transaction():
        query = "SELECT installed_version, default_version FROM pg_available_extensions WHERE name = 'openlup'"
        versions = connection.execute(query).fetchone()
        if versions is None:
            raise CommandError(
                "the server doesn't have openlup's files. On its machine, run: openlup install", Exit.SERVER
            )
        if connection.info.parameter_status("is_superuser") != "on":
            raise CommandError(f"migrate needs a superuser, and {connection.info.user} is not one", Exit.SERVER)
        installed, available = versions
        if installed is None:
            connection.execute("CREATE EXTENSION openlup CASCADE")
        elif installed != available:
            connection.execute("ALTER EXTENSION openlup UPDATE")
        ((revision,),) = connection.execute("SELECT openlup.migrate()")
        database = connection.info.dbname
    say(f"Database {database} has openlup {available}, with its tables at revision {revision}.")
