"""Finds the command, and turns every expected failure into one line and an exit status."""

import gc
import os
import sys
from difflib import get_close_matches
from importlib import import_module
from typing import NoReturn

import click

from placement.errors import InputError
from placement.model.phrases import one_line

# The help's headings, and under each the commands with their modules. Those are imported on demand,
# so that client commands start without numpy, numba or the server.
_TASKS = {
    "Run jobs": {
        "submit": "submitting",
        "run": "running",
        "kill": "jobs",
        "retry": "jobs",
        "priority": "jobs",
        "secret": "secrets",
    },
    "Follow jobs": {
        "jobs": "jobs",
        "show": "jobs",
        "why": "jobs",
        "wait": "jobs",
        "group": "groups",
        "logs": "files",
        "files": "files",
        "fetch": "files",
        "exec": "executing",
    },
    "Look at the cluster": {
        "queue": "cluster",
        "hosts": "cluster",
        "usage": "cluster",
        "accounting": "accounting",
        "capacity": "capacity",
    },
    "Share out the cluster": {
        "token": "operating",
        "team": "teams",
        "share": "operating",
        "quota": "operating",
        "front": "operating",
    },
    "Operate the server and its hosts": {
        "serve": "serving",
        "cordon": "operating",
        "drain": "operating",
        "uncordon": "operating",
        "pause": "operating",
        "resume": "operating",
        "backup": "backups",
        "restore": "backups",
        "teardown": "serving",
    },
    "Simulate and measure": {
        "simulate": "simulating",
        "compare": "simulating",
        "place": "placing",
        "generate": "generating",
        "export": "exporting",
        "record": "recording",
        "bench": "benchmarking",
    },
    "Get started": {
        "demo": "demo",
        "completion": "completion",
    },
}
_MODULE_OF = {name: module for commands in _TASKS.values() for name, module in commands.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULE_OF))
        room = formatter.width - width - 4
        for task, names in _TASKS.items():
            commands = {name.ljust(width): self.get_command(ctx, name) for name in names}
            with formatter.section(task):
                formatter.write_dl(
                    [(name, it.get_short_help_str(room)) for name, it in commands.items() if it]
                )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        module = import_module(f"framework.cli.{_MODULE_OF[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if name not in _MODULE_OF and not name.startswith("-") and not ctx.resilient_parsing:
            near = get_close_matches(name, _MODULE_OF, n=1)
            advice = f"did you mean {near[0]}?" if near else "`offerpack --help` lists them"
            raise InputError(f"there is no command {name!r}; {advice}")
        return super().resolve_command(ctx, args)


@click.group("offerpack", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="offerpack")
def cli() -> None:
    """Place batch jobs on Mesos or Kubernetes, for real or in simulation."""


def main() -> NoReturn:
    """Exit with 0 if done, 1 if the work failed, 2 on bad input."""
    # Modules and jobs live long. By default, collecting would be a fifth of a server's start.
    gc.set_threshold(50_000, 20, 100)
    try:
        sys.exit(cli.main(prog_name="offerpack", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(0)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except InputError as error:
        _fail(str(error), 2)
    except click.Abort:
        sys.exit(130)
    except BrokenPipeError:
        # Python flushes standard output once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"offerpack: {one_line(message)}", err=True)
    sys.exit(status)
