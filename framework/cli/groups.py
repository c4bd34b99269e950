"""`offerpack group`."""

import click

from framework.cli.connecting import connect
from framework.cli.describing import describe_group
from framework.cli.printing import json_option, print_json
from framework.cli.selecting import owner_option


@click.command()
@click.argument("group_id", metavar="ID")
@owner_option
@json_option
def group(group_id: str, user: str | None, as_json: bool) -> None:
    """Sum up a group: its progress, what it used, and why members failed."""
    with connect() as client:
        summary = client.group_summary(group_id, user)
    (print_json if as_json else describe_group)(summary)
