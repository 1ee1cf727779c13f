"""`python -m harnesscheck.serve TARGET`: serve a Python target to `harnesscheck verify --cmd`."""

import argparse
import os
import sys
from collections.abc import Sequence

from harnesscheck._core.errors import AdapterError, UsageError, explain
from harnesscheck._sim import clock
from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.loader import load_target
from harnesscheck._targets.wire.server import Server

__all__: list[str] = []


def _main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m harnesscheck.serve",
        description="Serve a Python target on standard input and output, for `verify --cmd`.",
    )
    parser.add_argument("target", nargs="?", default="reference", metavar="TARGET")
    name = parser.parse_args(argv).target
    # The pipes become ours alone: the target reads nothing, and what it prints goes to stderr.
    requests, responses = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    with clock.shims():
        try:
            server = Server(InProcess(load_target(name), served=True))
        except (UsageError, AdapterError) as error:
            print(f"harnesscheck.serve: {explain(error)}", file=sys.stderr)
            return 2
        for line in filter(bytes.strip, requests):
            responses.write(server.answer(line))
            responses.flush()
        server.close()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(_main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(141)  # without trying to flush again
    except OSError as error:
        print(f"harnesscheck.serve: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(2)
