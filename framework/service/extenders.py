"""The engine's calls to extenders, each extender with workers of its own."""

from collections.abc import Callable, Sequence

from framework.broker.broker import Broker, Lane
from framework.broker.queue import Policy, Priority
from framework.extenders.client import ExtenderClient
from framework.settings import BrokerSettings
from placement.actions import CallExtender
from placement.events import Event, ExtenderAnswered
from placement.settings import Extender


class ExtenderCalls:
    """Answers every call exactly once. Whether to ask again is for the engine to decide."""

    def __init__(
        self,
        extenders: Sequence[Extender],
        client: ExtenderClient,
        broker: Broker,
        settings: BrokerSettings,
        answer: Callable[[Event, Priority], None],
    ) -> None:
        self._client = client
        self._answer = answer
        self._calls: dict[int, CallExtender] = {}
        self._lanes: dict[Extender, Lane[int]] = {}
        for number, extender in enumerate(extenders):  # By number, as a URL may hold a password.
            deadline = extender.http_timeout + settings.deadline
            policy = Policy(settings.extender_workers, deadline, delivery_limit=1, retry_delay=0)
            self._lanes[extender] = broker.lane(
                f"extender-{number}", policy, self._ask, self._give_up
            )

    def put(self, call: CallExtender, priority: Priority) -> None:
        self._calls[call.id] = call
        self._lanes[call.extender].put(call.id, priority)

    async def _ask(self, call_id: int, priority: Priority) -> None:
        self._finish(await self._client.ask(self._calls[call_id]), priority)

    def _give_up(self, call_id: int, reason: str) -> None:
        self._finish(ExtenderAnswered(call_id, error=reason), Priority.TIMER)

    def _finish(self, answer: ExtenderAnswered, priority: Priority) -> None:
        if self._calls.pop(answer.call_id, None):
            self._answer(answer, priority)
