"""`offerpack record`."""

import sys
from functools import partial
from pathlib import Path

import click

from framework.cli.configuration import configurable, load
from framework.cli.quantities import DURATION


@click.command()
@click.option("--master", required=True, metavar="URL", help="HOST:PORT, a list, or zk://...")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="-",
    help="Append to this file.  [default: standard output]",
)
@click.option("--duration", type=DURATION, help="Stop after, say, 90s or 2h.")
@click.option(
    "--interval",
    type=DURATION,
    default="5s",
    show_default=True,
    help="How soon unchanged resources may be offered again.",
)
@configurable
def record(
    master: str,
    out: str,
    duration: float | None,
    interval: float,
    config: str | None,
    overrides: tuple[str, ...],
) -> None:
    """Write a cluster's offers as a trace, declining them all.

    It runs until --duration or Ctrl-C. `simulate --offers` replays the trace. Roles, credentials
    and TLS come from the settings under `mesos`.
    """
    import asyncio
    import logging

    from framework.clusters.driver import SessionEndedError
    from framework.clusters.recorder import append_line, check_trace_file
    from framework.clusters.survey import Survey
    from framework.settings import ServiceSettings

    logging.basicConfig(format="offerpack: %(message)s")
    _, settings = load(config, overrides, ServiceSettings)
    write = partial(print, end="", flush=True) if out == "-" else partial(append_line, Path(out))
    survey = Survey(master, settings.mesos, write)
    if out != "-":
        check_trace_file(Path(out))
    try:
        asyncio.run(survey.run(interval, duration))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.ClickException(f"{out}: {error.strerror}") from None
    except SessionEndedError as error:
        raise click.ClickException(str(error)) from None
    print(f"offers recorded: {survey.offers}, agents: {len(survey.agents)}", file=sys.stderr)
