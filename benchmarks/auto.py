"""Whole commands with an empty cache: `engine=auto` against each engine, as a Markdown table.

    python benchmarks/auto.py [WORD ...]

Words pick the rows that hold them. The exit status is 1 if `auto` takes over 1.5 times the better.
"""

import sys
import tempfile

from commands import measure

LIMIT = 1.5
ROWS = [
    "seeds=256",
    "seeds=4 horizon=100",
    "learners=4 seeds=16",
    "learners=4 seeds=200",
    "learners=4 seeds=999",
    "learners=4 seeds=1001",
    "learners=8 seeds=32",
    "policy=acap_w",
    "policy=acap_w env=s2 learners=4 seeds=64",
    "policy=thompson seeds=32",
    "policy=linucb seeds=32",
]


def cold_seconds(line, engine):
    with tempfile.TemporaryDirectory() as folder:
        return measure(f"acap {line} engine={engine}", folder)[0]


def main():
    print(
        "| `acap` with | `auto` | `scan` | `fused` | `auto` / the better |\n|---|---|---|---|---|"
    )
    worst = 0
    for line in ROWS:
        if not sys.argv[1:] or any(word in line for word in sys.argv[1:]):
            auto, scan, fused = (cold_seconds(line, engine) for engine in ("auto", "scan", "fused"))
            worst = max(worst, ratio := auto / min(scan, fused))
            print(f"| `{line}` | {auto:.1f} | {scan:.1f} | {fused:.1f} | {ratio:.2f} |", flush=True)
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
