"""`serve` and `teardown`."""

import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from framework.cli.configuration import Command, configurable, load
from placement.errors import InputError
from placement.settings import Settings


def store_options(command: Command) -> Command:
    db = click.option(
        "--db",
        metavar="URL",
        envvar="OFFERPACK_DB",
        show_envvar=True,
        help="postgresql://USER@HOST/DATABASE, which allows standbys. Default: SQLite in DIR.",
    )
    state = click.option(
        "--state",
        type=click.Path(path_type=Path),
        metavar="DIR",
        default=".offerpack",
        envvar="OFFERPACK_STATE",
        show_default=True,
        show_envvar=True,
        help="The folder for the store, the operator's token and the server's address.",
    )
    return state(db(command))


def _cluster_options(command: Command) -> Command:
    kubernetes = click.option(
        "--kubernetes",
        metavar="KUBECONFIG",
        help="Use the Kubernetes cluster of this file, or of FILE:FILE. In a pod, say in-cluster.",
    )
    master = click.option(
        "--master",
        metavar="URL",
        help="HOST:PORT, several with commas, or zk://HOSTS/PATH. Default: this machine.",
    )
    return master(kubernetes(command))


@click.command()
@_cluster_options
@store_options
@click.option("--host", metavar="ADDRESS", help="Where to listen.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="0 takes any.  [default: 7410]")
@click.option("--tls-cert", metavar="FILE", help="Serve HTTPS with this PEM certificate.")
@click.option("--tls-key", metavar="FILE", help="Its key, unless that is in the same file.")
@click.option("--insecure", is_flag=True, help="Allow plain HTTP beyond loopback.")
@click.option(
    "--driver",
    type=click.Choice(["http", "pymesos"]),
    default="http",
    show_default=True,
    help="The client that talks to Mesos.",
)
@click.option(
    "--record",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write the offers to a trace, for `simulate --offers`.",
)
@click.option("--check", is_flag=True, help="Check the settings and options, and start nothing.")
@configurable
def serve(
    master: str | None,
    kubernetes: str | None,
    state: Path,
    db: str | None,
    driver: str,
    record: Path | None,
    check: bool,
    config: Path | None,
    overrides: Sequence[str],
    **server_flags: str | int | None,
) -> None:
    """Run the scheduler, with its API and dashboard.

    With no --master or --kubernetes, jobs run on this machine. Stopping the server leaves their
    tasks running, and the next start adopts them. SIGHUP makes it read --config again.
    """
    from framework.clusters.connect import Target
    from framework.server import process
    from framework.service import logs
    from framework.settings import ServiceSettings

    flags = [
        f"server.{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in server_flags.items()
        if value is not None and value is not False
    ]
    loads = itertools.count()

    def load_settings() -> tuple[Settings, ServiceSettings]:
        # A pipe would be empty by now, and every setting would go back to its default.
        if next(loads) and config and not config.is_file():
            raise InputError(f"{config}: it is not a file that can be read again")
        return load(config, [*overrides, *flags], ServiceSettings)

    target = Target(master, kubernetes, driver, record)
    with failing_in_one_line():
        if check:
            process.check(load_settings, state=state, db=db, target=target)
            click.echo("The settings and options are good.")
        else:
            logs.log_to_stderr()
            process.serve(load_settings, state=state, db=db, target=target)


@click.command()
@_cluster_options
@store_options
@click.option(
    "--forget",
    is_flag=True,
    help="Contact no cluster and kill nothing: for one that is gone, or a copy of a store.",
)
@configurable
def teardown(
    master: str | None,
    kubernetes: str | None,
    state: Path,
    db: str | None,
    forget: bool,
    config: Path | None,
    overrides: Sequence[str],
) -> None:
    """Kill every running task, and remove the framework from Mesos or its pods from Kubernetes.

    Stop the server first. Jobs stay in the store, and the next start registers a new framework
    and runs the unfinished ones again. This is also the reset for a framework id that Mesos no
    longer accepts.
    """
    from framework.clusters.connect import Target
    from framework.server.process import tear_down
    from framework.settings import ServiceSettings

    _, settings = load(config, overrides, ServiceSettings)
    target = None if forget else Target(master, kubernetes)
    with failing_in_one_line():
        click.echo(tear_down(settings, state=state, db=db, target=target))


@contextmanager
def failing_in_one_line() -> Iterator[None]:
    from framework.clusters.driver import CallFailedError, SessionEndedError
    from framework.store.errors import DeposedError, StoreError

    try:
        yield
    except (CallFailedError, DeposedError, SessionEndedError, StoreError) as error:
        raise click.ClickException(str(error)) from error
