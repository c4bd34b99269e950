import sys

import click

from simulations.faults.trial import Trial, TrialFailedError


@click.command()
@click.option("--first", default=0, show_default=True, help="The first seed.")
@click.option("--seeds", default=100, show_default=True, type=click.IntRange(1), help="How many.")
@click.option("-v", "--verbose", is_flag=True, help="Print every fault, event and action.")
def main(first: int, seeds: int, verbose: bool) -> None:
    """Put the engine through a storm of faults for each seed. Exits with 1 if any fails."""
    failures = 0
    for seed in range(first, first + seeds):
        trial = Trial(seed, click.echo if verbose else None)
        if verbose:
            click.echo(trial.plan)
        try:
            trial.run()
        except TrialFailedError as error:
            if verbose:
                raise
            failures += 1
            click.echo(error)
    click.echo(f"{seeds - failures:,} of {seeds:,} seeds passed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
