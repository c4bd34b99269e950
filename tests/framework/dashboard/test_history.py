import time
from contextlib import closing

import pytest

from framework.store import changes, pool_sizes
from framework.store.accounting import HOUR
from framework.store.database import Database, locate
from placement.model.resources import Resources
from tests.fixtures.stores import finished, waiting


@pytest.mark.slow
def test_each_hours_use_is_measured_against_the_pool_as_it_was_then(start_server, tmp_path):
    start = (time.time() // HOUR - 3) * HOUR
    with closing(Database(locate(None, tmp_path))) as database:
        database.prepare()
        with database.writing() as db:
            pool_sizes.add_sample(db, start, {"default": Resources.of(100, 1000)})
            for n in range(1, 11):  # User n waits n minutes, and holds n cpus for 90.
                record = waiting(f"j{n}", start - 60 * n, user=f"u{n}", cpus=n)
                changes.add(db, [record])
                ended = finished(record, start)
                attempt = ended.attempts[0]._replace(ended_at=start + 1.5 * HOUR)
                changes.save(db, [ended._replace(attempts=(attempt,))])
    history = start_server(state=tmp_path).http.get("/ui/history").json()

    hour = int(start - history["start"]) // HOUR
    fills = {each["name"]: each["fills"][hour : hour + 3] for each in history["consumers"]}
    assert list(fills) == [*(f"u{n}" for n in range(10, 2, -1)), None]
    # The second hour has no sample, so it takes the 4 cpus of the embedded host.
    assert (fills["u4"], fills[None]) == ([0.04, 0.5, 0], [0.03, 0.375, 0])
    assert history["waits"][hour] == {"jobs": 10, "mean": 330, "longest": 600}
