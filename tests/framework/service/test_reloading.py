from framework.service.reloading import reload_scheduling, reload_service
from framework.settings import ServiceSettings
from placement.settings import Settings


def scheduling(old, new):
    return reload_scheduling(Settings.model_validate(old), Settings.model_validate(new))


def test_what_can_change_is_taken_and_the_rest_is_kept_and_named():
    old = {"ranking": "fifo", "window": {"max": 5}, "quotas": {"ann": {"count": 1}}}
    new = {"plugins": ["a:B"], "window": {"scaleback": 0.9}}
    settings, changed, need_restart = scheduling(old, new)
    assert settings == Settings(ranking="fifo", window={"scaleback": 0.9})
    assert changed == ["quotas.ann.count", "window.max", "window.scaleback"]
    assert need_restart == ["plugins", "ranking"]


def test_a_pool_keeps_what_is_fixed_and_still_inherits_what_it_leaves_out():
    old = {"pools": {"gpu": {"fitness": "spread", "window": {"max": 5}}}}
    new = {"window": {"max": 7}, "pools": {"gpu": {}, "new": {}}}
    settings, changed, need_restart = scheduling(old, new)
    gpu = settings.for_pool("gpu")
    assert (gpu.fitness, gpu.window.max, sorted(settings.pools)) == ("spread", 7, ["gpu", "new"])
    assert changed == ["pools.gpu.window.max", "pools.new", "window.max"]
    assert need_restart == ["pools.gpu.fitness"]


def test_spelling_out_a_default_changes_nothing():
    assert scheduling({}, {"ranking": "dru", "window": {"max": 1000}})[1:] == ([], [])


def test_of_the_servers_own_settings_limits_and_pruning_change():
    old = ServiceSettings(mesos={"principal": "p", "secret": "one"})
    new = ServiceSettings(
        mesos={"principal": "p", "secret": "two"},
        limits={"batch": 5},
        store={"keep_finished": 60, "lease": 20},
    )
    settings, changed, need_restart = reload_service(old, new)
    assert (settings.limits, settings.mesos) == (new.limits, old.mesos)
    assert (settings.store.keep_finished, settings.store.lease) == (60, old.store.lease)
    assert changed == ["limits.batch", "store.keep_finished"]
    assert need_restart == ["mesos.secret", "store.lease"]
