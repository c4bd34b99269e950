"""How fast a server takes jobs over HTTP while it launches them, beside bare SQLite inserts.

Run it with `python -m framework.service.benchmark`. It exits with 1 if the server is too slow.
"""

import asyncio
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import click
import httpx

from framework.clusters.connect import stop_embedded_tasks

_BATCH = 1000
_ALLOWED_SLOWDOWN = 20
_START_SECONDS = 120


@click.command()
@click.option("--batches", type=click.IntRange(1), default=100, help="Of 1,000 jobs each.")
def main(batches: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with _server(folder / "state") as http:
            bodies = [_batch() for _ in range(batches)]
            began_at = time.perf_counter()
            for body in bodies:
                http.post("/v1/jobs", content=body).raise_for_status()
            seconds = time.perf_counter() - began_at
            ended_at = time.time()
        with closing(sqlite3.connect(folder / "state/offerpack.db")) as store:
            rows = store.execute("SELECT * FROM jobs").fetchall()
            (launches,) = store.execute(
                "SELECT count(*) FROM jobs, json_each(progress, '$.attempts')"
                " WHERE json_extract(value, '$.launched_at') < ?",
                [ended_at],
            ).fetchone()
            schema = store.execute("SELECT sql FROM sqlite_master WHERE tbl_name = 'jobs'")
            table, *indexes = (sql for (sql,) in schema)
        by_id = [index for index in indexes if "UNIQUE" in index]
        bare = _insert(folder / "bare.db", [table, *by_id], rows)
        indexed = _insert(folder / "indexed.db", [table, *indexes], rows)
    click.echo(f"offerpack over HTTP  {len(rows) / seconds:9,.0f} jobs/s, with {launches} launches")
    for label, taken in (("SQLite, id index", bare), ("SQLite, all indexes", indexed)):
        click.echo(f"{label:20} {len(rows) / taken:9,.0f} rows/s, {seconds / taken:.1f} times that")
    sys.exit(0 if launches and seconds <= _ALLOWED_SLOWDOWN * bare else 1)


def _batch() -> bytes:
    jobs = [
        {"id": str(uuid.uuid4()), "name": f"part-{number}", "command": "sleep 0.2", "cpus": 1}
        for number in range(_BATCH)
    ]
    return json.dumps({"jobs": jobs}).encode()


@contextmanager
def _server(state: Path) -> Iterator[httpx.Client]:
    serve = ["serve", f"--state={state}", f"--db=sqlite:///{state}/offerpack.db", "--port=0"]
    command = [sys.executable, "-m", "framework.cli", *serve, "--set=embedded.cpus=4"]
    headers = {"Content-Type": "application/json"}
    with (
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as process,
        httpx.Client(headers=headers, timeout=60, trust_env=False) as http,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _connect(http, state):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise click.ClickException("the server did not start; try `offerpack serve`")
                time.sleep(0.1)
            yield http
        finally:
            process.terminate()
            process.wait()
            asyncio.run(stop_embedded_tasks(state))


def _connect(http: httpx.Client, state: Path) -> bool:
    with suppress(FileNotFoundError, httpx.TransportError):
        http.base_url = httpx.URL((state / "url").read_text().strip())
        http.headers["Authorization"] = f"Bearer {(state / 'token').read_text().strip()}"
        return http.get("/health").is_success
    return False


def _insert(file: Path, schema: list[str], rows: list[Any]) -> float:
    """Seconds to insert the rows, in commits of the server's size and durability."""
    with closing(sqlite3.connect(file)) as db:
        pragmas = ("journal_mode=WAL", "synchronous=FULL", "cache_size=-32768")
        for statement in (*(f"PRAGMA {pragma}" for pragma in pragmas), *schema):
            db.execute(statement)
        insert = f"INSERT INTO jobs VALUES ({','.join('?' * len(rows[0]))})"
        began_at = time.perf_counter()
        for start in range(0, len(rows), _BATCH):
            with db:
                db.executemany(insert, rows[start : start + _BATCH])
        return time.perf_counter() - began_at


if __name__ == "__main__":
    main()
