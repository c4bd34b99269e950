"""`offerpack completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that completes commands, flags and job ids.

    \b
      bash:  eval "$(offerpack completion bash)"     in ~/.bashrc
      zsh:   eval "$(offerpack completion zsh)"      in ~/.zshrc
      fish:  offerpack completion fish | source      in ~/.config/fish/config.fish
    """
    root = context.find_root().command
    click.echo(_SHELLS[shell](root, {}, "offerpack", "_OFFERPACK_COMPLETE").source())
