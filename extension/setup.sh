#!/bin/sh
# Installs what the Makefile's targets need and the machine lacks.
#   python      .venv, on Python 3.11 or later
#   server      PostgreSQL with plpython3u
#   companions  what some tests run beside it; without them those tests are skipped
set -eu
pg_config=${PG_CONFIG:-pg_config}

apt_install() {
    command -v apt-get >/dev/null || return 1
    as_root=
    if [ "$(id -u)" != 0 ]; then
        command -v sudo >/dev/null || return 1
        as_root=sudo
    fi
    echo "Installing $*"
    $as_root apt-get update -qq || true # One unreachable source should not stop an install from the others.
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

need() {
    what=$1
    shift
    apt_install "$@" && return
    echo "Please install $what. On Debian or Ubuntu, as root: apt-get install $*" >&2
    exit 1
}

major() { "$pg_config" --version | sed 's/[^0-9]*\([0-9]*\).*/\1/'; }
has_extension() { [ -f "$("$pg_config" --sharedir)/extension/$1.control" ]; }

python() {
    [ -x .venv/bin/pip ] && return
    python3 -c 'import ensurepip' 2>/dev/null || need "Python 3.11 or later, with venv" python3-venv
    if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "Please put Python 3.11 or later on the path as python3." >&2
        exit 1
    fi
    python3 -m venv .venv
}

server() {
    [ -x "$("$pg_config" --bindir 2>/dev/null)/initdb" ] || need "PostgreSQL 15 or later, or set PG_CONFIG" postgresql
    has_extension plpython3u || need "plpython3u for PostgreSQL $(major)" "postgresql-plpython3-$(major)"
}

companions() {
    missing=
    PATH=$PATH:/usr/sbin command -v pgbouncer >/dev/null || missing=pgbouncer
    has_extension pg_cron || missing="$missing postgresql-$(major)-cron"
    has_extension plproxy || missing="$missing postgresql-$(major)-plproxy"
    has_extension plpgsql_check || missing="$missing postgresql-$(major)-plpgsql-check"
    # shellcheck disable=SC2086
    [ -z "$missing" ] || apt_install $missing || echo "Tests that need these will be skipped: $missing" >&2
}

for part in "$@"; do "$part"; done
