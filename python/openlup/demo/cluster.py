"""A throwaway PostgreSQL cluster that only its user can reach, and that needs nothing installed into the server."""

import os
import re
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

SUPERUSER = "postgres"


class ClusterError(Exception):
    pass


class Installation:
    """The PostgreSQL that `PG_CONFIG` names, or else the one on the path."""

    def __init__(self, pg_config: str | None = None) -> None:
        self._pg_config = pg_config or os.environ.get("PG_CONFIG") or "pg_config"

    def _ask(self, option: str) -> str:
        try:
            return subprocess.check_output([self._pg_config, option], text=True).strip()
        except (OSError, subprocess.CalledProcessError) as error:
            raise ClusterError(
                f"can't run {self._pg_config}: install PostgreSQL 15 or later, or set PG_CONFIG"
            ) from error

    @cached_property
    def programs(self) -> Path:
        return Path(self._ask("--bindir"))

    @cached_property
    def extensions(self) -> Path:
        return Path(self._ask("--sharedir")) / "extension"

    @cached_property
    def major(self) -> int:
        return int(re.findall(r"\d+", self._ask("--version"))[0])

    @cached_property
    def has_destdir_setting(self) -> bool:
        """Debian's builds add extension_destdir."""
        return "extension_destdir" in (self.extensions.parent / "postgresql.conf.sample").read_text("utf-8")

    def require_supported_version(self) -> None:
        if self.major < 15:
            raise ClusterError(f"openlup needs PostgreSQL 15 or later, and this is {self.major}: set PG_CONFIG")

    def missing_python(self) -> str | None:
        if (self.extensions / "plpython3u.control").exists():
            return None
        return f"PostgreSQL {self.major} has no plpython3u: install it (on Debian, postgresql-plpython3-{self.major})"

    def require_able_to_load(self, files: Mapping[str, str]) -> None:
        """A server that can't read a private folder must already have these very files."""
        if self.major >= 18 or self.has_destdir_setting:
            return
        for name, text in files.items():
            if not (self.extensions / name).exists() or (self.extensions / name).read_text("utf-8") != text:
                raise ClusterError(
                    f"this PostgreSQL {self.major} loads extensions only from {self.extensions}, which doesn't have "
                    "this build of openlup. Put it there with `openlup install` or `make install` (as root, if need "
                    "be), or set PG_CONFIG to PostgreSQL 18 or a Debian build."
                )


class Cluster:
    """Lives in `folder`, which is private. It listens on a socket there, and on loopback only if given a port."""

    def __init__(self, folder: Path, installation: Installation | None = None, tcp_port: int | None = None) -> None:
        self.folder, self.installation, self.tcp_port = folder, installation or Installation(), tcp_port
        self.data, self.log = folder / "data", folder / "server.log"
        self.port = tcp_port or 5432
        # PostgreSQL refuses to run as root.
        self.os_user = "postgres" if os.geteuid() == 0 else None

    @property
    def extensions(self) -> Path:
        """Where this cluster looks for an extension's files, before the server's own directory."""
        return self.folder / "share" / self.installation.extensions.relative_to("/")

    def conninfo(self, dbname: str = "postgres", **more: Any) -> str:
        return make_conninfo(
            "", **{"host": str(self.folder), "port": self.port, "user": SUPERUSER, **more}, dbname=dbname
        )

    def tcp_conninfo(self, dbname: str = "postgres") -> str:
        return self.conninfo(dbname, host="127.0.0.1", password=(self.folder / "password").read_text())

    def connect(self, dbname: str = "postgres") -> psycopg.Connection[Any]:
        return psycopg.connect(self.conninfo(dbname), autocommit=True)

    def run(self, program: str, *arguments: str | Path) -> None:
        """Run one of PostgreSQL's programs as the cluster's owner."""
        owner: dict[str, Any] = (
            {"user": self.os_user, "group": self.os_user, "extra_groups": []} if self.os_user else {}
        )
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "PYTHON"))}
        # The server's Python finds its library through the path, and must not find a virtual environment's.
        environment["PATH"] = f"{self.installation.programs}:{os.defpath}"
        command = [self.installation.programs / program, *arguments]
        with subprocess.Popen(
            command, cwd=self.folder, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE, text=True, start_new_session=True, **owner,
        ) as process:  # fmt: skip
            try:
                _, complaint = process.communicate()
            except BaseException:
                # Cut short, pg_ctl could leave a server that has not yet written the pid file which stop() needs.
                process.wait()
                raise
        if process.returncode:
            log = self.log.read_text()[-2000:] if self.log.exists() else ""
            raise ClusterError(f"{program} failed: {complaint}{log}")

    def _give_to_owner(self) -> None:
        if self.os_user:
            for path in (self.folder, *self.folder.glob("share/**/*"), *self.folder.glob("*")):
                shutil.chown(path, self.os_user)

    def add_extension(self, files: Mapping[str, str]) -> None:
        self.extensions.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (self.extensions / name).write_text(text, "utf-8")
        self._give_to_owner()

    def create(self, settings: Mapping[str, str] | None = None) -> None:
        self.installation.require_supported_version()
        if not (self.installation.programs / "initdb").exists():
            raise ClusterError(f"{self.installation.programs} has no initdb: install the PostgreSQL server")
        if problem := self.installation.missing_python():
            raise ClusterError(problem)
        self.folder.chmod(0o700)
        (self.folder / "password").write_text(secrets.token_hex(16))
        try:
            self._give_to_owner()
        except LookupError as error:
            raise ClusterError(
                "PostgreSQL won't run as root, and there is no postgres user: be another user"
            ) from error
        self.run(
            "initdb", "--pgdata", self.data, "--username", SUPERUSER, "--pwfile", self.folder / "password",
            "--auth-local=trust", "--auth-host=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync",
        )  # fmt: skip
        self.configure(settings or {})

    def configure(self, settings: Mapping[str, str]) -> None:
        every = {
            "listen_addresses": "127.0.0.1" if self.tcp_port else "",
            "port": str(self.port),
            "unix_socket_directories": str(self.folder),
            **settings,
        }
        if self.installation.major >= 18:
            every["extension_control_path"] = f"{self.extensions.parent}:$system"
        elif self.installation.has_destdir_setting:
            every["extension_destdir"] = str(self.folder / "share")
        with (self.data / "postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value.replace(chr(39), chr(39) * 2)}'\n" for name, value in every.items())

    def start(self) -> None:
        self.run("pg_ctl", "start", "--wait", "--timeout=600", "--pgdata", self.data, "--log", self.log)

    def stop(self, mode: str = "fast") -> None:
        if (self.data / "postmaster.pid").exists():
            self.run("pg_ctl", "stop", "--wait", "--timeout=600", "--pgdata", self.data, "--mode", mode)


@contextmanager
def temporary_cluster(
    extension: Mapping[str, str], settings: Mapping[str, str] | None = None, tcp_port: int | None = None
) -> Iterator[Cluster]:
    """A running cluster that can install `extension`, given as file names and their text."""
    with tempfile.TemporaryDirectory(prefix="openlup-") as folder:
        cluster = Cluster(Path(folder), tcp_port=tcp_port)
        cluster.create(settings)
        cluster.add_extension(extension)
        cluster.installation.require_able_to_load(extension)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop("immediate")
