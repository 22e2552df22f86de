"""`install` puts the extension's files on a server, and `migrate` puts openlup in a database."""

import shlex
import sys
from pathlib import Path

from psycopg.errors import FeatureNotSupported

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
        if connection.info.parameter_status("is_superuser") != "on":
            raise CommandError(f"migrate needs a superuser, and {connection.info.user} is not one", Exit.SERVER)
        try:
            connection.execute("CREATE EXTENSION IF NOT EXISTS openlup CASCADE; ALTER EXTENSION openlup UPDATE")
        except FeatureNotSupported as error:
            # Asking pg_available_extensions beforehand would miss the files in Debian's extension_destdir.
            if error.diag.source_function != "parse_extension_control_file":
                raise
            advice = "On the server's machine, run: openlup install"
            raise CommandError(f"{error.diag.message_primary}\n{advice}", Exit.SERVER) from error
        query = "SELECT current_database(), extversion, openlup.migrate() FROM pg_extension WHERE extname = 'openlup'"
        ((database, version, revision),) = connection.execute(query)
    say(f"Database {database} has openlup {version}, with its tables at revision {revision}.")
