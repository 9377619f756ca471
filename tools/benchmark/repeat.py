"""Calls one case over and over on one contender, for a profiler. Nothing is checked."""

import argparse
import statistics

import cases
import contenders
import host
import timing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", help="the first case with this in its name")
    parser.add_argument("contender", nargs="?", default="JIT", choices=("CPU", *cases.MODES))
    parser.add_argument("--seconds", type=float, default=5, help="how long (default 5)")
    options = parser.parse_args()
    try:
        case = cases.find(options.case)
    except LookupError as error:
        parser.error(str(error))
    host.cap_peers()

    contender = contenders.prepare(case, options.contender)
    times = [timing.seconds_of_call(contender)]
    while sum(times) < options.seconds:
        times.append(timing.seconds_of_call(contender))
    median, least = statistics.median(times) * 1e3, min(times) * 1e3
    print(f"{case.name}: {len(times)} calls, median {median:.2f} ms, least {least:.2f} ms")


if __name__ == "__main__":
    main()
