import re
from pathlib import Path

import pytest

from framework.cli.configuration import load, setting_models
from framework.settings import ServiceSettings
from placement.errors import InputError
from simulations.settings import SimulationSettings

ROOT = Path(__file__).parents[3]
FILE = """
Policy = "Lookahead"
[window]
max = 200
scaleback = 0.75
[Rebalancer]
safe-dru-threshold = 2
interval = 01:30:00
[shares.Ann-Lee]
mem = "4G"
[pools.GPU_1.window]
MAX = 5
[faults]
launch_failure = 0.25
[server]
port = 9
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_setting_names_are_forgiving_but_users_and_pools_keep_theirs(saved, encoding):
    (settings,) = load(saved(FILE.replace("\n", "\r\n"), encoding), [])
    assert settings.model_dump(exclude_unset=True) == {
        "policy": "lookahead",
        "window": {"max": 200, "scaleback": 0.75},
        "rebalancer": {"safe_dru_threshold": 2, "interval": 5400},
        "shares": {"Ann-Lee": {"mem": 4096}},
        "pools": {"GPU_1": {"window": {"max": 5}}},
    }


def test_one_file_serves_every_command(saved):
    assert load(saved(FILE), [], SimulationSettings)[1].faults.launch_failure == 0.25
    assert load(saved(FILE), [], ServiceSettings)[1].server.port == 9
    names = [name for model in setting_models() for name in model.model_fields]
    assert len(names) == len(set(names))


def test_the_last_override_wins_and_leaves_the_rest_of_its_table(saved):
    (settings,) = load(saved(FILE), ["window.max=7", "WINDOW.MAX = 8"])
    assert (settings.window.max, settings.window.scaleback) == (8, 0.75)


def test_each_setting_reads_an_override_in_its_own_way():
    overrides = [
        *("pool_attribute=2024", "backfill.reclaim=off", "offers.hold=90m", "fitness=best_fit"),
        *('quotas."j.doe".count=3', "plugins=rules:Near", 'extenders=[{url-prefix="http://a/"}]'),
        *("mesos.roles=a, b", "embedded.ports=[5, 6]", "queue.flush_after=inf"),
    ]
    settings, service = load(None, overrides, ServiceSettings)
    assert settings.model_dump(exclude_unset=True) == {
        "pool_attribute": "2024",
        "backfill": {"reclaim": False},
        "offers": {"hold": 5400},
        "fitness": "best-fit",
        "quotas": {"j.doe": {"count": 3}},
        "plugins": ("rules:Near",),
        "extenders": ({"url_prefix": "http://a/"},),
        "queue": {"flush_after": float("inf")},
    }
    assert (service.mesos.roles, service.embedded.ports) == (("a", "b"), (5, 6))


@pytest.mark.parametrize(
    ("override", "message"),
    {
        "window.mx=1": "window.mx: no such setting; did you mean window.max?",
        "windw.max=1": "windw: no such setting; did you mean window?",
        "scaleback=1": "scaleback: no such setting; did you mean window.scaleback?",
        "shares.al.cpu=1": "shares.al.cpu: no such setting; did you mean shares.al.cpus?",
        "server.prot=1": "server.prot: no such setting; did you mean server.port?",
        "window=3": "window: it is a table; set one of its keys, as in window.max",
        "window.max=0": "window.max: it should be greater than or equal to 1",
        f"window.max={10**20}": "window.max: it should be less than or equal to",
        f"rebalancer.max_claimants={10**20}": "rebalancer.max_claimants: it should be less",
        "shares.jo.lee.cpus=1": "shares.jo.lee: no such setting; put a name with a dot in quotes",
        "window.scaleback=nan": "window.scaleback: it should be",
        "offers.hold=soon": "offers.hold: 'soon' is not a duration",
        "policy=best": "policy: it should be 'window', 'lookahead'",
        "faults.launch_failure=2": "faults.launch_failure: it should be less than 1",
        "extenders=[{weight=1}]": "extenders[0].url_prefix: it is required",
        "plugins=[": "plugins: the value starts as TOML does, but is not",
        "window.max": "'window.max': write KEY=VALUE",
    }.items(),
)
def test_a_bad_override_is_named_with_its_cause(override, message):
    with pytest.raises(InputError, match=f"^--set:? {re.escape(message)}"):
        load(None, [override])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[window]\nmax = 0", ": window.max: it should be greater"),
        ("[window]\nmax = true", ": window.max: it cannot be true or false"),
        ("[window]\nmax = 1\nMax = 2", ": window.max: it is set twice"),
        ("[window]\npolicy = 'easy'", ": window.policy: no such setting; did you mean policy?"),
        ("\npolicy = easy", ", line 2: bad TOML: invalid value; text goes in quotes"),
        ("seed =\xa01", ", line 1: bad TOML: invalid value; the line has a no-break space"),
        ("[window", ", line 1: bad TOML"),
        ("a = " + "[" * 5000, ": bad TOML: too deep"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_fault_in_the_file_is_blamed_on_the_file(saved, content, message):
    path = saved(content)
    with pytest.raises(InputError, match=f"^{path}{re.escape(message)}"):
        load(path, ["window.scaleback=0.9"])


def test_a_secret_is_never_repeated_in_a_message():
    for override in ("mesos.secret=hunter2", "mesos.secert=hunter2", "mesos.secret=[hunter2"):
        with pytest.raises(InputError) as raised:
            load(None, [override])
        assert "hunter2" not in str(raised.value)
