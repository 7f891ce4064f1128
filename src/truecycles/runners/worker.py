"""One process of `bench(processes=N)`: reads a request on standard input, and saves its results."""

import json
import sys

from truecycles.errors import InputError
from truecycles.options import Options
from truecycles.results.records import Suite
from truecycles.runners.benchmarking import measure_code
from truecycles.targets.tracebacks import user_traceback


def main() -> int:
    request = json.load(sys.stdin)
    sys.path[:] = request["path"]
    try:
        measured = measure_code(request["statements"], Options(**request["options"]), request["names"])
    except BaseException as error:
        message = user_traceback(error) or (str(error) if isinstance(error, InputError) else None)
        if message is None:
            raise
        print(message, file=sys.stderr)
        return 2
    Suite(records=[one.result for one in measured]).save(request["output"])
    return 0


if __name__ == "__main__":
    sys.exit(main())
