"""The program of an `Executor`'s job: it makes one call, and writes down what came of it.

It is uploaded with the call, so the host needs only Python and cloudpickle.
"""

import os
import sys
import traceback

PROGRAM = "offerpack-worker.py"
CALL = "offerpack-call"
OUTCOME = "offerpack-outcome"
"""A traceback, which is empty if the call returned, then a NUL, then the pickled value or error."""


def python_version() -> str:
    return "{}.{}".format(*sys.version_info)


def main(version: str, *folders: str) -> None:
    if version != python_version():
        sys.exit(f"the function is for Python {version}, and this host runs {python_version()}")
    import cloudpickle

    sandbox = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = ["", *sys.path[1:], *(each for each in folders if each not in sys.path)]
    outcome = os.path.join(sandbox, OUTCOME)
    if os.path.exists(outcome):  # An earlier attempt's.
        os.remove(outcome)
    trace = ""
    try:
        with open(os.path.join(sandbox, CALL), "rb") as call:
            function, arguments, keywords = cloudpickle.load(call)
        value = cloudpickle.dumps(function(*arguments, **keywords))
    except BaseException as error:
        trace = traceback.format_exc()[-(2**16) :]
        print(trace, end="", file=sys.stderr)
        try:
            value = cloudpickle.dumps(error)
        except Exception:
            value = b""  # The traceback alone must do.
    with open(f"{outcome}.new", "wb") as file:
        file.writelines([trace.replace("\0", "").encode(errors="replace"), b"\0", value])
    os.replace(f"{outcome}.new", outcome)
    sys.exit(1 if trace else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
