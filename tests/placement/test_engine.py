"""A state machine plays an unruly master and impatient users, and audits every action."""

from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from placement import Engine, Offer, Part, Resources, Settings, TaskState, actions, events
from placement.model.records import job_id_of
from placement.model.resources import NOTHING, total
from placement.wire.mesos.faults import task_update
from tests.fixtures.cluster import job

HOSTS = {"a": Resources.of(4, 8), "b": Resources.of(8, 4), "c": Resources.of(2, 2, gpus=1)}
WINDOW = 8
ENDS = [TaskState.FINISHED, TaskState.FAILED, TaskState.KILLED, TaskState.GONE]
picks = st.integers(0, 1000)


def pick(items, number):
    return list(items)[number % len(items)]


class UnrulyCluster(RuleBasedStateMachine):
    @initialize(
        policy=st.sampled_from(["window", "window", "lookahead", "greedy", "easy", "fcfs"]),
        ranking=st.sampled_from(["dru", "fifo"]),
    )
    def start(self, policy, ranking):
        self.settings = Settings(policy=policy, ranking=ranking, window={"max": WINDOW})
        self.engine, self.now, self.ids = Engine(self.settings), 0.0, count()
        self.history, self.timers, self.records = [], {}, {}
        self.offers, self.offers_made, self.fenced = {}, 0, {}
        self.in_flight, self.tasks, self.updates = {}, {}, []
        self.window, self.emptied = WINDOW, False
        self.send(events.Subscribed())
        for host in HOSTS:
            self.offer(host, whole=True)

    def send(self, event):
        answer = self.engine.handle(event, self.now)
        self.engine.validate()
        self.history.append((event, self.now, answer))
        for action in answer:
            self.audit(action)
        self.emptied |= not self.engine.view.pools(self.now) or not self.pool().head

    def pool(self):
        return self.engine.view.pools(self.now)[0]

    def audit(self, action):
        match action:
            case actions.Save(record):
                assert sum(attempt.live for attempt in record.attempts) <= 1
                self.records[record.job.id] = record
            case actions.SetTimer(timer, at):
                self.timers[timer] = at
            case actions.Decline(offer_ids):
                for offer_id in offer_ids:
                    self.end_offer(offer_id)
            case actions.Launch():
                self.audit_launch(action)
            case actions.Fence():
                self.fenced[action.launch_id] = action
            case actions.ReportCycle():
                self.audit_window(action)

    def end_offer(self, offer_id):
        assert not any(offer_id in launch.offer_ids for launch in self.in_flight.values())
        return self.offers.pop(offer_id)

    def audit_launch(self, launch):
        offers = [self.offers[offer_id] for offer_id in launch.offer_ids]
        assert not any({*launch.offer_ids} & {*each.offer_ids} for each in self.in_flight.values())
        assert {offer.agent_id for offer in offers} == {launch.agent_id}
        offered = total(part.resources for offer in offers for part in offer.parts)
        assert offered.covers(total(task.job.resources for task in launch.tasks))
        coming = [task.id for other in self.in_flight.values() for task in other.tasks]
        for task in launch.tasks:
            assert self.records[task.job.id].live_attempt.task_id == task.id
            assert task.job.id not in map(job_id_of, [*self.tasks, *coming])
        self.in_flight[launch.id] = launch

    def audit_window(self, cycle):
        assert cycle.window == self.window or (self.emptied and cycle.window == WINDOW)
        shrinks = self.settings.policy in ("window", "lookahead") and not cycle.head_placed
        assert cycle.next_window == (max(1, cycle.window // 2) if shrinks else WINDOW)
        self.window, self.emptied = cycle.next_window, False

    def free(self, host):
        taken = [need for agent, need in self.tasks.values() if agent == host]
        taken += [o.parts[0].resources for o in self.offers.values() if o.agent_id == host]
        return HOSTS[host].minus(total(taken))

    def report(self, task_id, agent_id, state, reason=""):
        update = task_update(task_id, state, agent_id, f"u{next(self.ids)}", reason)
        self.updates.append(update)
        self.deliver(update)

    def deliver(self, update):
        self.send(update)
        acknowledgement = actions.Acknowledge(update.task_id, update.agent_id, update.uuid)
        assert acknowledgement in self.history[-1][2]

    def arrive(self, launch):
        """The ACCEPT reaches the master, which drops its tasks if an offer has gone."""
        offers = [self.offers.pop(offer_id, None) for offer_id in launch.offer_ids]
        if all(offers):
            self.tasks |= {t.id: (launch.agent_id, t.job.resources) for t in launch.tasks}
        return all(offers)

    @rule(host=st.sampled_from(sorted(HOSTS)), whole=st.booleans())
    def offer(self, host, whole):
        free = self.free(host)
        part = free if whole else free.least(Resources.of(1, 1))
        if part != NOTHING:
            offer = Offer(f"o{next(self.ids)}", host, host, (Part(part),))
            self.offers[offer.id] = offer
            self.offers_made += 1
            self.send(events.OffersReceived((offer,)))

    @precondition(lambda self: self.offers)
    @rule(which=picks)
    def rescind(self, which):
        self.send(events.OfferRescinded(self.offers.pop(pick(self.offers, which)).id))

    @rule(
        sizes=st.lists(st.tuples(st.integers(1, 9), st.integers(1, 4)), min_size=1, max_size=6),
        user=st.sampled_from(["alice", "bob"]),
        limit=st.sampled_from([None, 30, 500]),
    )
    def submit(self, sizes, user, limit):
        fields = {"user": user, "max_runtime": limit, "max_attempts": 2}
        self.send(
            events.JobsSubmitted((*(job(f"j{next(self.ids)}", *s, **fields) for s in sizes),))
        )
        self.pass_time(0.5)

    @precondition(lambda self: self.records)
    @rule(which=picks)
    def kill(self, which):
        self.send(events.KillRequested(pick(self.records, which)))

    @precondition(lambda self: self.in_flight)
    @rule()
    def accept_launches(self):
        while self.in_flight:
            launch = self.in_flight.pop(next(iter(self.in_flight)))
            started = self.arrive(launch)
            state = TaskState.RUNNING if started else TaskState.DROPPED
            for task in launch.tasks:
                self.report(task.id, launch.agent_id, state, "" if started else "REASON_INVALID")

    @precondition(lambda self: self.in_flight.keys() - self.fenced.keys())
    @rule(which=picks)
    def refuse_launch(self, which):
        launch_id = pick(sorted(self.in_flight.keys() - self.fenced.keys()), which)
        self.send(events.LaunchFailed(self.in_flight.pop(launch_id).id, "refused"))

    @precondition(lambda self: self.in_flight)
    @rule(which=picks, arrived=st.booleans())
    def lose_the_reply(self, which, arrived):
        launch = self.in_flight.pop(pick(self.in_flight, which))
        started = arrived and self.arrive(launch)
        self.send(events.LaunchFailed(launch.id, "timed out", outcome_unknown=True))
        for offer_id in self.fenced[launch.id].offer_ids:
            self.offers.pop(offer_id, None)
        self.send(events.FenceConfirmed(launch.id))
        for task in launch.tasks:
            self.report(
                task.id, launch.agent_id, TaskState.RUNNING if started else TaskState.UNKNOWN
            )

    @precondition(lambda self: self.tasks)
    @rule(which=picks, state=st.sampled_from(ENDS), offered_first=st.booleans())
    def end_task(self, which, state, offered_first):
        task_id = pick(self.tasks, which)
        host, _ = self.tasks.pop(task_id)
        if offered_first:
            self.offer(host, whole=True)
        self.report(task_id, host, state)

    @precondition(lambda self: self.updates)
    @rule(which=picks)
    def repeat_an_old_update(self, which):
        before = dict(self.records)
        self.deliver(pick(self.updates, which))
        assert self.records == before

    @rule(state=st.sampled_from(list(TaskState)), task_id=st.sampled_from(["j3.99", "stranger"]))
    def report_an_unknown_task(self, state, task_id):
        before = dict(self.records)
        self.report(task_id, "a", state)
        assert self.records == before

    @rule(seconds=st.sampled_from([0.5, 0.5, 5, 20, 70]))
    def pass_time(self, seconds):
        end = self.now + seconds
        while due := [timer for timer in actions.Timer if self.timers.get(timer, end + 1) <= end]:
            timer = min(due, key=self.timers.get)
            self.now = max(self.now, self.timers.pop(timer))
            self.send(events.TimerFired(timer))
        self.now = end

    @invariant()
    def no_host_is_overcommitted(self):
        assert all(self.free(host).covers(NOTHING) for host in HOSTS)

    @invariant()
    def every_offer_is_in_hand_on_its_way_or_has_ended_once(self):
        on_their_way = {offer for launch in self.in_flight.values() for offer in launch.offer_ids}
        assert self.pool().offers_held == len(self.offers.keys() - on_their_way)
        ended = sum(self.engine.view.counters().offers.values())
        assert ended == self.offers_made - len(self.offers)

    def teardown(self):
        if not hasattr(self, "engine"):
            return
        self.accept_launches()
        for job_id in list(self.records):
            self.send(events.KillRequested(job_id))
        self.pass_time(20)
        assert not self.offers

        again = Engine(self.settings)
        for event, now, answer in self.history:
            assert again.handle(event, now) == answer


TestUnrulyCluster = UnrulyCluster.TestCase
TestUnrulyCluster.settings = settings(max_examples=100, stateful_step_count=60)
