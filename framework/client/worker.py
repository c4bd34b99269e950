"""The program of an `Executor`'s job: it makes one call, and prints what came of it.

Its text is sent with the job, so the host needs only Python and cloudpickle.
"""

import base64
import os
import sys
import traceback
import zlib

CALL = "OFFERPACK_CALL"
MARKER = b"offerpack-outcome:"
MAX_RESULT_BYTES = 4 * 2**20  # In base64, it must fit in a log that Kubernetes rotates at 10 MB.


def python_version() -> str:
    return "{}.{}".format(*sys.version_info)


def main(version: str, *folders: str) -> None:
    if version != python_version():
        sys.exit(f"the function is for Python {version}, and this host runs {python_version()}")
    import cloudpickle

    sys.path += [folder for folder in folders if folder not in sys.path]
    trace = None
    try:
        call = zlib.decompress(base64.b64decode(os.environ.pop(CALL)))
        function, arguments, keywords = cloudpickle.loads(call)
        value = zlib.compress(cloudpickle.dumps(function(*arguments, **keywords)), 1)
        if len(value) > MAX_RESULT_BYTES:
            raise ValueError(
                f"the result is {len(value):,} bytes once pickled and compressed, and at most "
                f"{MAX_RESULT_BYTES:,} can be sent back; store it, and return where it is"
            )
    except BaseException as error:
        trace = traceback.format_exc()[-(2**16) :]
        print(trace, end="", file=sys.stderr)
        try:
            value = zlib.compress(cloudpickle.dumps(error), 1)
        except Exception:
            value = b""  # The traceback alone must do.
    # Standard output is the one file that every kind of cluster keeps.
    parts = (trace or "").encode(errors="replace"), value * (len(value) <= MAX_RESULT_BYTES)
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()
    with open(1, "wb", closefd=False) as output:
        output.write(b"\n" + MARKER + b",".join(map(base64.b64encode, parts)) + b";\n")
    sys.exit(1 if trace else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
