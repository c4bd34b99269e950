"""What a pod's controller and its disruption budgets would make of its preemption."""

from collections.abc import Sequence

from placement.model.selectors import selects
from placement.wire.kubernetes.command import STOPPED_STATUSES
from placement.wire.kubernetes.others.catalog import Catalog, Kind
from placement.wire.kubernetes.selection import read_label_selector
from placement.wire.mesos.fields import Json, listed

DISRUPTION_TARGET = "DisruptionTarget"
_FAILURES_OF_INDEX = "batch.kubernetes.io/job-index-failure-count"
_FAIL_WITH_THEIR_POD = ("SparkApplication", "Workflow")


def controller_of(pod: Json) -> Json | None:
    owners = listed(pod["metadata"], "ownerReferences")
    return next((each for each in owners if each.get("controller")), None)


def job_of(pod: Json, catalog: Catalog) -> Json | None:
    owner = controller_of(pod)
    job = owner and catalog.get(Kind.JOB, owner["name"], pod["metadata"]["namespace"])
    return job if owner and job and job["metadata"]["uid"] == owner["uid"] else None


def would_be_replaced(pod: Json, catalog: Catalog) -> bool:
    owner = controller_of(pod)
    if owner is None or owner["kind"] in _FAIL_WITH_THEIR_POD:
        return False
    if (owner["apiVersion"], owner["kind"]) != ("batch/v1", "Job"):
        return True
    job = job_of(pod, catalog)
    actions = {_action(job["spec"], status) for status in STOPPED_STATUSES} if job else {"Unknown"}
    actions.discard("Ignore")
    return not actions or (actions == {"Count"} and job is not None and _has_retries(job, pod))


def failures_of(job: Json) -> int:
    status = job.get("status", {})
    uncounted = listed(status.get("uncountedTerminatedPods", {}), "failed")
    return int(status.get("failed", 0)) + len(uncounted)


def shielded(pods: Sequence[Json], budgets: Sequence[Json]) -> set[str]:
    """The uids of all but as many of each budget's pods as it can spare, the youngest.

    So no choice of victims can overdraw it. `pods` are of the budgets' namespace, oldest first.
    """
    found: set[str] = set()
    for budget in budgets:
        selector = read_label_selector(budget["spec"].get("selector"))
        covered = [pod for pod in pods if selects(selector, pod["metadata"].get("labels", {}))]
        staying = [pod for pod in covered if "deletionTimestamp" not in pod["metadata"]]
        # Its status may not yet count those that are leaving.
        spare = budget.get("status", {}).get("disruptionsAllowed", 0) - len(covered) + len(staying)
        bound = [pod["metadata"]["uid"] for pod in staying[::-1] if "nodeName" in pod["spec"]]
        found |= {pod["metadata"]["uid"] for pod in staying}.difference(bound[: max(spare, 0)])
    return found


def _action(job_spec: Json, exit_status: int) -> str:
    """Of the first rule of its failure policy that a preempted pod would meet."""
    for rule in listed(job_spec.get("podFailurePolicy", {}), "rules"):
        codes = rule.get("onExitCodes")
        conditions = ((each["type"], each["status"]) for each in rule.get("onPodConditions") or ())
        if (DISRUPTION_TARGET, "True") in conditions or (
            codes and (exit_status in codes["values"]) == (codes["operator"] == "In")
        ):
            return str(rule["action"])
    return "Count"


def _has_retries(job: Json, pod: Json) -> bool:
    """For all of its pods that run at once, since they may be preempted together."""
    spec = job["spec"]
    if "backoffLimitPerIndex" in spec:
        failures = int(pod["metadata"].get("annotations", {}).get(_FAILURES_OF_INDEX, 0))
        if failures >= spec["backoffLimitPerIndex"]:
            return False
    at_once = min(spec["parallelism"], spec.get("completions", spec["parallelism"]))
    return bool(failures_of(job) + at_once <= spec["backoffLimit"])
