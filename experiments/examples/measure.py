"""Plots the goodput of an example's design beside Fabric's, simulated and live: `python measure.py increments`.

It writes goodput.csv and goodput.png to the current folder, and exits with 1 if the design gains nothing.
"""

import argparse
import csv
import sys
from importlib import import_module
from pathlib import Path

from matplotlib.figure import Figure

from eovkit.api import bench, simulate

RATE, BLOCK_SECONDS = 80, 0.5

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("example", type=Path, help="a folder with a runs.py")
parser.add_argument("--seconds", type=float, default=10, help="of each live run")
parser.add_argument("--hottest", action="store_true", help="run live only with the fewest keys")
options = parser.parse_args()
if not (options.example / "runs.py").is_file():
    parser.error(f"{options.example} has no runs.py")
sys.path.insert(0, str(options.example))
runs = import_module("runs")

records = []
for keys in runs.KEYS:
    for design, (workload, variant) in runs.designs(keys).items():
        load = {"variant": variant, "rate": RATE, "block_seconds": BLOCK_SECONDS}
        results = [simulate(workload, **load, transactions=1500)]
        if keys == runs.KEYS[0] or not options.hottest:
            results.append(bench(workload, **load, seconds=options.seconds, orderers=1, orgs=1))
        for result in results:
            print(f"{keys:5} keys  {design:12} {result['source']:10} {result['goodput']:5.1f} valid a second")
            records.append({"design": design, "keys": keys, **result})

with Path("goodput.csv").open("w", newline="") as file:
    table = csv.DictWriter(file, list({name: None for record in records for name in record}))
    table.writeheader()
    table.writerows(records)

figure, gains = Figure(figsize=(8, 3.2), layout="constrained"), []
for axes, source in zip(figure.subplots(1, 2, sharex=True, sharey=True), ("simulated", "measured"), strict=True):
    hottest = []
    for design in runs.designs(runs.KEYS[0]):
        own = [record for record in records if (record["source"], record["design"]) == (source, design)]
        axes.semilogx([one["keys"] for one in own], [one["goodput"] for one in own], "o-", label=design)
        hottest.append(own[0]["share_valid"])
    axes.set(title=f"{source}, at {RATE} calls a second", xlabel="keys", ylim=(0, 1.2 * RATE))
    gains.append(hottest[1] / hottest[0])
figure.axes[0].set_ylabel("valid transactions a second")
figure.axes[0].legend()
figure.savefig("goodput.png")
print(f"With {runs.KEYS[0]} keys, {gains[0]:.2f} times as many are valid when simulated, and {gains[1]:.2f} live.")
sys.exit(min(gains) <= 1)
