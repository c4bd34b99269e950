import pytest

from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.resources import Resources
from simulations.traces.hosts import read_hosts

NODES = """NODELIST|PARTITION|CPUS|MEMORY|GRES|STATE
a|short*|16|64000|(null)|allocated
a|long|16|64000|(null)|allocated
b|gpu|32|9000|gpu:t4:2(S:0,1),gpu:a10:1(S:1),mps:200|idle~
c|gpu|32|9000|gpu:2|idle*
d|gpu|32|9000|gpu:2|drained
"""
LONG = """Wed Oct 12 14:29:07 2022
NODELIST   NODES PARTITION  STATE CPUS  S:C:T MEMORY TMP_DISK WEIGHT AVAIL_FE REASON
a              1    short*  mixed 16    2:8:1  64000        0      1   (null) none
c              1    short*   down 16    2:8:1  64000        0      1   (null) Not responding
"""


@pytest.mark.parametrize("delimiter", "|\t ")
def test_a_node_is_one_host_in_all_its_partitions_unless_it_is_down(saved, delimiter, caplog):
    assert read_hosts(saved(NODES.replace("|", delimiter))) == [
        Host("a", Resources.of(16, 64000), (("partition", "short"), ("partition", "long"))),
        Host("b", Resources.of(32, 9000, gpus=3), (("partition", "gpu"),)),
    ]
    assert "left out: 2" in caplog.text


def test_the_long_listing_is_read_with_a_warning_that_it_has_no_gpus(saved, caplog):
    assert read_hosts(saved(LONG)) == [
        Host("a", Resources.of(16, 64000), (("partition", "short"),))
    ]
    assert "no node has gpus" in caplog.text


def test_gpus_are_counted_though_their_sockets_are_cut_off(saved):
    [node] = read_hosts(saved("NODELIST CPUS MEMORY GRES\ng 32 9000 gpu:tesla_v100:4(S:0\n"))
    assert node.resources == Resources.of(32, 9000, gpus=4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (NODES.replace("gpu:2|idle", "gpu:nvidia_a100-sxm4|idle"), "line 5: GRES is cut short"),
        (NODES.replace("b|", "b[1-4]|"), "line 4: expected one node in each row; run sinfo -N"),
        (NODES.replace("long|16", "long|8"), "line 3: a has another size above"),
        (NODES.replace("|9000", "|lots"), "line 4: 'lots' is not a number"),
        (NODES + "Total||128|155000||\n", "line 7: expected one node"),
        (NODES + "e|gpu\n", "line 7: the row has 2 fields, not 6"),
        ("PARTITION AVAIL TIMELIMIT NODES STATE NODELIST\n", "without CPUS.*run sinfo -N"),
    ],
)
def test_a_fault_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_hosts(saved(content))
