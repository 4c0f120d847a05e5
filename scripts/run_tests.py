"""Runs a build's C suites and the Python tests, and closes with one count of both."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

Tally = Counter[str]

CHECK_SUMMARY = re.compile(r"^\d+%: Checks: (\d+), Failures: (\d+), Errors: (\d+)$", re.MULTILINE)


def with_exit_status(tally: Tally, succeeded: bool) -> Tally:
    """A program can fail outside any case: in a crash, or in a sanitizer's check at exit."""
    return tally if succeeded or tally["failed"] else tally + Counter(failed=1)


def count_c_suite(result: str, output: str) -> Tally:
    """A program that is not a Check suite counts as one case."""
    if result == "SKIP":
        return Counter(skipped=1)
    summaries = CHECK_SUMMARY.findall(output)
    if not summaries:
        return Counter(passed=1) if result == "OK" else Counter(failed=1)
    tally: Tally = Counter()
    for cases, failures, errors in summaries:
        failed = int(failures) + int(errors)
        tally.update(passed=int(cases) - failed, failed=failed)
    return with_exit_status(tally, result == "OK")


def count_meson_log(log: str) -> Tally:
    suites = [json.loads(line) for line in log.splitlines()]
    return sum((count_c_suite(s["result"], s.get("stdout", "")) for s in suites), Counter())


def count_junit_report(report: str) -> Tally:
    tally: Tally = Counter()
    for case in ElementTree.fromstring(report).iter("testcase"):
        events = {child.tag for child in case}
        if events & {"failure", "error"}:
            tally["failed"] += 1
        else:
            tally["skipped" if "skipped" in events else "passed"] += 1
    return tally


def run(
    title: str,
    command: list[str],
    report: Path,
    count: Callable[[str], Tally],
    hold_output: bool = False,
) -> Tally:
    """Running no test is a failure too: a selection that matches nothing must not look green."""
    report.unlink(missing_ok=True)
    start = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as held:
        output = held if hold_output else None
        status = subprocess.run(command, check=False, stdout=output, stderr=output).returncode
        held.seek(0)
        print(f"\n{held.read()}== {title}: {time.monotonic() - start:.0f} s", flush=True)
    tally = count(report.read_text()) if report.exists() else Counter()
    return with_exit_status(tally, status == 0 and tally["passed"] > 0)


def run_c_suites(build: Path, jobs: int, threaded: bool) -> Tally:
    command = ["meson", "test", "-C", str(build), "--no-rebuild", "--print-errorlogs"]
    # Check ends a hung case by itself, so meson's limit of 30 s a suite would only add flakes.
    command += [f"--num-processes={jobs}", "--timeout-multiplier=20"]
    command += ["--suite=threaded"] if threaded else []
    report = build / "meson-logs" / "testlog.json"
    return run("C suites", command, report, count_meson_log, hold_output=True)


def run_python_tests(build: Path, jobs: int, threaded: bool) -> Tally:
    report = build / "meson-logs" / "pytest.xml"
    command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={report}"]
    # Each worker starts a daemon and imports ONNX Runtime, which a few tests would not repay.
    command += [f"--numprocesses={min(jobs, 4)}", "--dist=worksteal"]
    command += ["-m", "threaded"] if threaded else []
    return run("Python tests", command, report, count_junit_report)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--threaded", action="store_true", help="only tests that start threads")
    options = parser.parse_args()
    os.environ["INFERD_BUILD_DIR"] = str(options.build.resolve())

    # Side by side, since one long suite, or tests that wait, would leave cores idle.
    with ThreadPoolExecutor() as pool:
        c_suites = pool.submit(run_c_suites, options.build, options.jobs, options.threaded)
        tally = run_python_tests(options.build, options.jobs, options.threaded) + c_suites.result()
    skipped = f", {tally['skipped']} skipped" if tally["skipped"] else ""
    print(f"{tally['passed']} passed, {tally['failed']} failed{skipped}")
    return 1 if tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
