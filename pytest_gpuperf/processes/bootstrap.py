"""The script that starts a worker. It imports nothing before the path is as the run's was."""

import gc
import json
import os
import runpy
import signal
import sys

WORKER_VARIABLE = "GPUPERF_WORKER"
STARTING_THRESHOLD = 999_999


def main() -> None:
    launch_file = sys.argv[1]
    with open(launch_file, "rb") as file:
        launch = json.load(file)
    # The pipes to the run move out of the way of pytest, and of anything that a test prints.
    os.environ[WORKER_VARIABLE] = f"{os.dup(0)} {os.dup(1)} {gc.get_threshold()[0]} {launch_file}"
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    # Imports make little garbage, and looking for it takes a tenth of the start.
    gc.set_threshold(STARTING_THRESHOLD)
    sys.path[:], sys.argv[1:] = launch["sys_path"], launch["args"]
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
