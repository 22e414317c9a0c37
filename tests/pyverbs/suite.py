# SPDX-License-Identifier: GPL-2.0 OR MIT
"""Runs rdma-core's pyverbs tests, but for the vendors' own, and prints `NAME pass|skip|fail DETAIL` for each.

usage: suite.py DIRECTORY --dev DEVICE --gid INDEX

Each test gets a process of its own, because some crash on any device. Forking after the imports is many times faster
than starting the interpreter again.
"""
import os
import random
import signal
import sys
import unittest

TEST_SECONDS = 120
VENDORS = ("test_mlx5", "test_efa", "test_cuda")


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def outcome(test):
    random.seed(test.id())
    result = unittest.TestResult()
    test.run(result)
    for word, entries in ("fail", result.errors + result.failures), ("skip", result.skipped):
        if entries:
            return f"{word} {entries[0][1].strip().splitlines()[-1]}"
    return "pass"


def run_apart(test):
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        os.setpgid(0, 0)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        signal.alarm(TEST_SECONDS)
        os.write(writer, outcome(test).encode())
        os._exit(0)
    os.close(writer)
    # The test's own children go before its id is given up.
    status = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT).si_status
    os.killpg(child, signal.SIGKILL)
    os.waitpid(child, 0)
    with os.fdopen(reader) as pipe:
        return pipe.read() or f"fail ended with signal or status {status}"


def main():
    directory = sys.argv.pop(1)
    sys.path[:0] = directory, os.path.dirname(directory)
    from args_parser import parser

    parser.parse_args()
    for file in sorted(os.listdir(directory)):
        if file.startswith("test_") and not file.startswith(VENDORS):
            for test in flatten(unittest.defaultTestLoader.loadTestsFromName("tests." + file.removesuffix(".py"))):
                print(test.id().removeprefix("tests."), run_apart(test), flush=True)


main()
