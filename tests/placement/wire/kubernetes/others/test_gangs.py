import pytest

from placement.wire.kubernetes.others.catalog import Catalog, HeldError, Kind
from placement.wire.kubernetes.others.gangs import Gang, choose_minimum, gang_of
from tests.fixtures.pods import pod


def minimum(waiting, placed=(), **spec):
    catalog, gang = Catalog(), Gang("ns", "g", Kind.VOLCANO_GROUP)
    catalog.set(gang.kind, {"metadata": {"name": "g", "namespace": "ns"}, "spec": spec})
    return [each["metadata"]["name"] for each in choose_minimum(gang, waiting, placed, catalog)]


def task(name):
    return pod(name, annotations={"volcano.sh/task-spec": name[0]})


def test_the_minimum_has_the_rarest_size_and_is_less_by_those_placed():
    waiting = [pod("w0"), pod("w1"), pod("head", 2)]
    assert minimum(waiting, minMember=2) == ["head", "w0"]
    assert minimum(waiting, [pod("x"), pod("y")], minMember=2) == []


def test_each_of_volcanos_tasks_has_a_minimum_of_its_own():
    waiting, spec = [*map(task, ("w0", "w1", "w2"))], {"minMember": 2, "minTaskMember": {"p": 1}}
    with pytest.raises(HeldError, match="waits for 1 more pod"):
        minimum(waiting, **spec)
    assert minimum([*waiting, task("p0")], **spec) == ["p0", "w0"]


@pytest.mark.parametrize("size", ["", "-1", "two", "²", "9" * 5000])
def test_a_size_that_is_no_number_holds_the_pod_and_says_so(size):
    marks = {"kueue.x-k8s.io/pod-group-name": "g", "kueue.x-k8s.io/pod-group-total-count": size}
    member = pod("p", annotations=marks)
    with pytest.raises(HeldError, match="pod-group-total-count is not a number"):
        choose_minimum(gang_of(member), [member], [], Catalog())
