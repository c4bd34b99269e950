"""`backup` and `restore`."""

from pathlib import Path

import click

from framework.cli.printing import say
from framework.cli.serving import failing_in_one_line, store_options

_file = click.argument("file", type=click.Path(path_type=Path, readable=False))


@click.command()
@_file
@store_options
def backup(file: Path, state: Path, db: str | None) -> None:
    """Copy the store to a new file that only you can read. The server may be running."""
    from framework.server import backups

    with failing_in_one_line():
        say(backups.back_up(file, state=state, db=db))


@click.command()
@_file
@store_options
@click.option(
    "--old-tokens",
    is_flag=True,
    help="Also bring back the backup's tokens, but for those that DIR knows to be revoked.",
)
def restore(file: Path, state: Path, db: str | None, old_tokens: bool) -> None:
    """Replace what the store holds with a backup. Stop every server first.

    What it held is saved in DIR, and its tokens stay as they are. At the next start, tasks that
    the backup does not know are killed, and jobs that have run since run again.
    """
    from framework.server import backups

    with failing_in_one_line():
        for line in backups.restore(file, state=state, db=db, old_tokens=old_tokens):
            say(line)
