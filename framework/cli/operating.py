"""The operator's commands."""

from collections.abc import Iterable, Mapping

import click

from framework.cli.connecting import complete_id, connect, resolve
from framework.cli.printing import amount, clock, json_option, note, print_json, print_table
from framework.cli.quantities import SIZE
from placement.errors import InputError
from placement.model.jobs import DEFAULT_POOL

_user = click.argument("user", required=False)
_cpus = click.option("--cpus", type=float)
_mem = click.option("--mem", type=SIZE, help="MB, or a size such as 64G.")
_gpus = click.option("--gpus", type=float)
_pool = click.option("--pool", help="Only in this pool.  [default: every pool]")
_reset = click.option("--reset", is_flag=True, help="Go back to what the settings say.")
_hosts = click.argument("hosts", metavar="HOST...", nargs=-1, required=True)
_reason = click.option("--reason", default="", help="Why. `offerpack hosts` shows it.")


@click.command()
@_user
@_cpus
@_mem
@_gpus
@_pool
@_reset
@json_option
def share(
    user: str | None, pool: str | None, reset: bool, as_json: bool, **given: float | None
) -> None:
    """Show shares, or replace a user's. A share is a weight, not a cap.

    The user `default` stands for everyone. An amount that is not set is split equally.
    """
    from framework.client import ShareSpec

    with connect() as client:
        if target := _target(user, reset, given.values()):
            spec = None if reset else ShareSpec.model_validate(given)
            _note_dropped(client.set_share(target, spec, pool))
        found = client.shares(user, pool)
    if as_json:
        print_json(found)
    else:
        rows = ((one.user, one.pool, *(amount(*item) for item in one.share)) for one in found)
        print_table(("user", "pool", "cpus", "mem", "gpus"), rows)


@click.command()
@_user
@click.option("--count", type=int, help="Live tasks.")
@_cpus
@_mem
@_gpus
@_pool
@_reset
@json_option
def quota(
    user: str | None, pool: str | None, reset: bool, as_json: bool, **given: float | None
) -> None:
    """Show quotas, or replace a user's. A quota caps what they run at once.

    The user `default` stands for everyone. An amount that is not set has no cap.
    """
    from framework.client import QuotaSpec

    with connect() as client:
        if target := _target(user, reset, given.values()):
            spec = None if reset else QuotaSpec.model_validate(given)
            _note_dropped(client.set_quota(target, spec, pool))
        found = client.quotas(user, pool)
    if as_json:
        print_json(found)
    else:
        rows = ((one.user, one.pool, *(amount(*item) for item in one.quota)) for one in found)
        print_table(("user", "pool", "count", "cpus", "mem", "gpus"), rows)


def _target(user: str | None, reset: bool, amounts: Iterable[float | None]) -> str | None:
    """The user whose setting is to change, if the flags ask for a change."""
    setting = any(value is not None for value in amounts)
    if setting and reset:
        raise InputError("give amounts or --reset, not both")
    if (setting or reset) and not user:
        raise InputError("say whose it is: a user, or `default` for everyone")
    return user if setting or reset else None


def _note_dropped(dropped: Mapping[str, float]) -> None:
    if dropped:
        old = ", ".join(f"{name} {amount(name, value)}" for name, value in dropped.items())
        note(f"this drops {old}; to keep an amount, give it again with the others")


@click.command()
@click.argument("job", shell_complete=complete_id)
def front(job: str) -> None:
    """Move a waiting job to the front of its pool's queue, ahead of everyone's."""
    with connect() as client:
        client.move_to_front(*resolve(client, [job]))


@click.command()
@_hosts
@_reason
def cordon(hosts: tuple[str, ...], reason: str) -> None:
    """Start nothing more on hosts. Their tasks run on."""
    with connect() as client:
        for host in hosts:
            client.cordon(host, reason=reason)


@click.command()
@_hosts
@_reason
def drain(hosts: tuple[str, ...], reason: str) -> None:
    """Cordon hosts, stop their tasks, and queue those jobs again at no cost in retries."""
    with connect() as client:
        for host in hosts:
            client.cordon(host, drain=True, reason=reason)


@click.command()
@_hosts
def uncordon(hosts: tuple[str, ...]) -> None:
    """Use cordoned or drained hosts again, or end the rest of one that kept failing."""
    with connect() as client:
        for host in hosts:
            client.uncordon(host)


@click.command()
@click.argument("pool", default=DEFAULT_POOL)
def pause(pool: str) -> None:
    """Start nothing more in a pool. It still takes jobs, and its tasks run on."""
    with connect() as client:
        client.pause(pool)


@click.command()
@click.argument("pool", default=DEFAULT_POOL)
def resume(pool: str) -> None:
    """Start jobs in a paused pool again."""
    with connect() as client:
        client.resume(pool)


@click.group()
def token() -> None:
    """Create, list and revoke users' tokens."""


@token.command()
@click.argument("user")
@click.option("--label", default="", help="What it is for.")
@json_option
def create(user: str, label: str, as_json: bool) -> None:
    """Make a token for a user, and print it. It cannot be shown again."""
    with connect() as client:
        made = client.issue_token(user, label)
    if as_json:
        print_json(made)
    else:
        click.echo(made.secret)
        note(f"{user} sets this as OFFERPACK_TOKEN; `offerpack token revoke {made.id}` ends it")


@token.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List your tokens, or everyone's if you are the operator."""
    with connect() as client:
        found = client.tokens()
    if as_json:
        print_json(found)
    else:
        rows = ((one.id, one.user, clock(one.created_at), one.label) for one in found)
        print_table(("id", "user", "created", "label"), rows, "no tokens")


@token.command()
@click.argument("token_id", metavar="ID")
def revoke(token_id: str) -> None:
    """End a token at once. `offerpack token list` gives the ids."""
    with connect() as client:
        client.revoke_token(token_id)
