"""`offerpack secret`."""

import sys

import click

from framework.cli.connecting import connect
from framework.cli.printing import clock, json_option, print_json, print_table
from placement.errors import InputError

_MAX_BYTES = 2**16

_user = click.option("--user", help="The owner. Only the operator may name someone else.")


@click.group()
def secret() -> None:
    """Keep passwords and tokens for your jobs."""


@secret.command("set")
@click.argument("name")
@_user
def set_secret(name: str, user: str | None) -> None:
    """Store a secret, which a job with `--secret NAME` gets as that variable.

    The value is asked for, or read from standard input, less the end of its last line.
    """
    if "=" in name:
        raise InputError("give only the name; the value is read from standard input")
    if sys.stdin.isatty():
        value = click.prompt(name, hide_input=True, err=True)
    else:
        try:
            text = sys.stdin.buffer.read(_MAX_BYTES).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError("the value is not text in UTF-8; store it as base64") from None
        value = text.removesuffix("\n").removesuffix("\r")
    with connect() as client:
        client.set_secret(name, value, user)


@secret.command("list")
@_user
@json_option
def list_secrets(user: str | None, as_json: bool) -> None:
    """List your secrets. Nothing shows their values."""
    with connect() as client:
        found = client.secrets(user)
    if as_json:
        print_json(found)
    else:
        print_table(("name", "set"), ((it.name, clock(it.set_at)) for it in found), "no secrets")


@secret.command("delete")
@click.argument("name")
@_user
def delete_secret(name: str, user: str | None) -> None:
    """Delete a secret. A waiting job that needs it will fail."""
    with connect() as client:
        client.delete_secret(name, user)
