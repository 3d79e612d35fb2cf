"""Wall time and peak memory of whole commands and Python calls, as a Markdown table.

    python benchmarks/commands.py [WORD ...]

Words pick the rows that hold them. Each row is a new process, run once; "cold" rows have an empty
cache, and the others one that a short run of the same kind has filled.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from inputs import write_stream

SWEEP = "-m policy.z=range(0.1,0.3,{step}) policy.scale=range(0.1,1.099,0.02)"
THOUSAND, TEN_THOUSAND = SWEEP.format(step=0.01), SWEEP.format(step=0.001)
LOAD = "r = load_results('{}'); "
EXAMPLE = Path(__file__).resolve().parents[1] / "docs" / "example"
LINEAR = f"acap -cd {EXAMPLE} env=linear policy=linucb"
OWN = "from linear_bandit import LinearBandit; "
# The title; the program; what is added to it to fill the cache, or None to leave that as it is.
ROWS = [
    ("start-up", "acap --help", None),
    ("default run, cold", "acap", None),
    ("default run", "acap hydra.run.dir=default", None),
    ("10 x seeds", "acap seeds=2560", None),
    ("four learners, 10 x seeds, cold", "acap learners=4 seeds=2560", None),
    ("four learners, 10 x seeds", "acap learners=4 seeds=2560", None),
    ("memory, T = 10^5", "acap horizon=1e5 seeds=16 engine=fused", None),
    ("memory, T = 10^8", "acap horizon=1e8 seeds=16 engine=fused", None),
    (
        "1,000 points, T = 1,000",
        f"acap {THOUSAND} horizon=1000 hydra.run.dir=sweep",
        "dry_run=true",
    ),
    ("10,000 points, T = 1,000", f"acap {TEN_THOUSAND} horizon=1000 hydra.run.dir=large", None),
    ("10^5 seeds, T = 2", "acap seeds=1e5 horizon=2", "dry_run=true"),
    ("10^6 seeds, T = 2", "acap seeds=1e6 horizon=2", None),
    ("file, 10^5 rows", "acap env=file env.path=small.csv seeds=32", "dry_run=true"),
    ("file, 10^6 rows", "acap env=file env.path=large.csv seeds=32", "dry_run=true"),
    ("growth by 10 x seeds", "acap seeds=2560 hydra.run.dir=default", None),
    ("linear bandit, cold", LINEAR, None),
    ("linear bandit", LINEAR, None),
    ("linear bandit, 10 x seeds", f"{LINEAR} seeds=2560", None),
    ("redraw, 1,000 points", "acap-redraw sweep", None),
    ("report, one point", "acap-report default", None),
    ("report, 1,000 points", "acap-report sweep", None),
    ("report, 10,000 points", "acap-report large", None),
    ("Python, import", "python pass", None),
    ("Python, default run", "python run(ACAP(), Tent())", None),
    ("Python, 10 x seeds", "python run(ACAP(), Tent(), seeds=2560)", None),
    ("Python, linear bandit", f"python {OWN}run(LinUCB(), LinearBandit())", None),
    ("Python, check a linear bandit", f"python {OWN}check(LinearBandit())", None),
    ("Python, trace, cold", "python trace(ACAP(), Tent())", None),
    ("Python, trace", "python trace(ACAP(), Tent())", None),
    ("Python, trace, T = 10^6", "python trace(ACAP(), Tent(), horizon=10**6)", None),
    ("Python, read a file, 10^5 rows", "python File(path=Path('small.csv')).params()", None),
    ("Python, read a file, 10^6 rows", "python File(path=Path('large.csv')).params()", None),
    (
        "Python, analysis, 1,000 points",
        f"python {LOAD.format('sweep')}summarise(r); plot_curves(r).savefig('a.png')",
        None,
    ),
    (
        "Python, analysis, 10,000 points",
        f"python {LOAD.format('large')}summarise(r); plot_curves(r).savefig('a.png')",
        None,
    ),
    (
        "Python, Live, 10^4 items",
        "python v = Live(ACAP(), 8, 3); [v.update(v.select([.3] * 3), True) for _ in range(10**4)]",
        None,
    ),
    (
        "Python, Live, 10^5 items",
        "python v = Live(ACAP(), 8, 3); [v.update(v.select([.3] * 3), True) for _ in range(10**5)]",
        None,
    ),
]


def measure(line, folder):
    program, _, rest = line.partition(" ")
    if program == "python":
        command = [
            sys.executable,
            "-c",
            f"from pathlib import Path; from acap_jax import *; {rest}",
        ]
    else:
        command = [Path(sys.executable).with_name(program), *rest.split()]
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | {"ACAP_CACHE_DIR": f"{folder}/cache", "PYTHONPATH": str(EXAMPLE)},
            stdout=log,
            stderr=log,
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{line} failed:\n{log.read()[-2000:]}")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def main():
    print("| | seconds | peak GB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for title, line, warming in ROWS:
            if sys.argv[1:] and not any(word in title for word in sys.argv[1:]):
                continue
            for name, rows in (("small.csv", 10**5), ("large.csv", 10**6)):
                if name in line and not Path(folder, name).exists():
                    write_stream(Path(folder, name), rows)
            if warming:
                measure(f"{line} {warming}", folder)
            print("| {} | {:.1f} | {:.2f} |".format(title, *measure(line, folder)), flush=True)


if __name__ == "__main__":
    main()
