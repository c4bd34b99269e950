from placement import Host, Job, Resources
from simulations.benchmarks.estimating import errors_at_submission
from simulations.traces.trace import Trace, TraceJob


def test_learned_run_times_estimate_a_steady_queue_better_than_loose_limits():
    jobs = [
        TraceJob(Job(f"j{n}", Resources.of(1), max_runtime=900), 90 * n, 100) for n in range(11)
    ]
    errors = errors_at_submission(Trace("t", "csv", jobs, [Host("h", Resources.of(1))]))
    assert errors == {"expected run times": [0, 0], "limits alone": [800, 800]}
