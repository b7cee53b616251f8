"""Times a suite on Frit and on ONNX Runtime, checks that their results agree, and prints a Markdown table."""

import argparse
import re
import sys
from statistics import geometric_mean, median

import onnxruntime
from benchmark import describe_setting, print_row

from field import networks, operators
from field.everyday import everyday_networks
from field.trained import trained_models


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("suite", choices=["trained", "everyday", "operators"])
    parser.add_argument("--only", default="", metavar="REGEX", help="of the names of the cases")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, help="by default 5, or 2 for operators")
    parser.set_defaults(peers=["onnxruntime"], precision="fp32")
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)

    wanted = re.compile(arguments.only).search
    if arguments.suite == "operators":
        timings = operators.time_all(wanted, arguments.threads, arguments.rounds or 2)
    else:
        chosen = trained_models(wanted) if arguments.suite == "trained" else everyday_networks(wanted)
        timings = (networks.time_network(each, arguments.threads, arguments.rounds or 5) for each in chosen)

    print(f"{describe_setting(arguments)}\n")
    print_row(["Case", "Frit, ms", "ONNX Runtime, ms", "Speed-up", "Fault"])
    print_row(["---", "---:", "---:", "---:", "---"])
    speed_ups, failed = {}, 0
    for timing in timings:
        times = [f"{1000 * timing.ours:.3f}", f"{1000 * timing.theirs:.3f}", f"{timing.speed_up:.2f}"]
        print_row([timing.name, *times, timing.fault])
        if timing.fault:
            failed += 1
        else:
            speed_ups[timing.name] = timing.speed_up
    if speed_ups:
        ratios, slowest = speed_ups.values(), min(speed_ups, key=speed_ups.__getitem__)
        print(f"\nMedian {median(ratios):.2f}, geometric mean {geometric_mean(ratios):.2f}", end="; ")
        print(f"lowest {speed_ups[slowest]:.2f} ({slowest}); {sum(ratio < 0.8 for ratio in ratios)} under 0.8")
    print(f"{len(speed_ups)} ran, {failed} failed")
    return int(failed > 0 or not speed_ups)


if __name__ == "__main__":
    sys.exit(main())
