"""Sessions with the master beginning and ending."""

from placement.events import Disconnected, Subscribed
from placement.lifecycle.reconciliation import reconcile_all
from placement.lifecycle.refusals import lift
from placement.lifecycle.stash import settle
from placement.lifecycle.state import State
from placement.lifecycle.supply import drop_all


def on_subscribed(state: State, event: Subscribed) -> None:
    _void_offers(state)
    state.connected, state.suppressed, state.revived_at = True, False, state.now
    # A launch of the old session can no longer take effect, so it is safe to ask about its tasks.
    for pending in list(state.launches.values()):
        settle(state, pending)
    for pool in state.pools.values():
        pool.idle = False
        pool.changes.note()
    lift(state, list(state.refused))
    reconcile_all(state, None)


def on_disconnected(state: State, event: Disconnected) -> None:
    state.connected = False
    _void_offers(state)


def _void_offers(state: State) -> None:
    for pool in state.pools.values():
        for agent in list(pool.fleet.offering):
            drop_all(state, agent, "disconnected")
    for pending in state.launches.values():
        state.tally.offers["disconnected"] += len(pending.offers)
        pending.offers = {}
    state.offers.clear()
