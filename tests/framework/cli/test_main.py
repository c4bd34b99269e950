import subprocess
import sys

import click
import pytest

from framework.cli.main import cli


def offerpack(*arguments):
    command = [sys.executable, "-m", "framework.cli", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [("sumbit", "did you mean submit?"), ("zzz", "--help"), ("--verbose", "--verbose")],
)
def test_an_unknown_command_or_flag_gets_one_line_and_status_2(mistake, advice):
    run = offerpack(mistake)
    assert run.returncode == 2 and not run.stdout
    assert advice in run.stderr and run.stderr.count("\n") == 1


def test_every_listed_command_exists_and_says_what_it_does():
    context = click.Context(cli)
    for name in cli.list_commands(context):
        command = cli.get_command(context, name)
        assert command.name == name and command.help


def test_the_help_lists_each_command_once_under_its_task(run_main):
    _, printed = run_main("--help")
    sections = [section.splitlines() for section in printed.out.split("\n\n")[3:]]
    tasks = {heading: [row.split()[0] for row in rows] for heading, *rows in sections}
    assert "submit" in tasks["Run jobs:"] and "logs" in tasks["Follow jobs:"]
    listed = [name for names in tasks.values() for name in names]
    assert listed == cli.list_commands(click.Context(cli))
