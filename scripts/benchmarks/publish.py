"""Writes docs/benchmarks.md, and the chart of docs/performance.md, from saved benchmark results.

A table that the results do not cover stays as it is.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[2] / "docs"
INTRODUCTION = """# Benchmark results

`scripts/benchmarks/publish.py` writes this page. [Performance](performance.md#method) has the
command, how each case is timed, and what the columns mean."""

Run = dict[str, Any]


def duration(microseconds: float) -> str:
    if microseconds >= 1e5:
        return f"{microseconds / 1e6:.2f} s"
    return f"{microseconds:.0f} µs" if microseconds < 2000 else f"{microseconds / 1000:.1f} ms"


def table(results: list[dict[str, Any]]) -> str:
    peers = list(dict.fromkeys(name for result in results for name in result["peers"]))
    notes = any(result["note"] for result in results)
    limits = any(result["limit"] for result in results)
    rows = [["Case", "Ours", *["Against the limit"] * limits, *peers, *["Memory"] * notes]]
    rows.append(["---"] * len(rows[0]))
    for result in results:
        ours, limit, name = result["ours"], result["limit"], result["limit_name"]
        share = ""
        if limit:
            share = f"{limit / ours:.0%}" if name == "read" else f"{ours / limit:.2f}x {name}"
        times = [result["peers"].get(peer) for peer in peers]
        ratios = [f"{time / ours:.1f}x" if time else "" for time in times]
        cells = [duration(ours), *[share] * limits, *ratios, *[result["note"]] * notes]
        rows.append([result["case"], *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def published(page: str) -> dict[str, dict[str, str]]:
    """Each table, by its machine and its suite."""
    machines = {}
    for section in page.split("\n## ")[1:]:
        hardware, *suites = section.split("\n### ")
        machines[hardware.strip()] = dict(suite.strip().split("\n\n") for suite in suites)
    return machines


def updated(page: str, runs: list[Run]) -> str:
    machines = published(page)
    for run in runs:
        suites: dict[str, list[dict[str, Any]]] = {}
        for result in run["results"]:
            suites.setdefault(result["suite"], []).append(result)
        tables = {suite: table(results) for suite, results in suites.items()}
        machines.setdefault(run["hardware"], {}).update(tables)
    parts = [INTRODUCTION]
    for hardware, tables in machines.items():
        parts += [f"## {hardware}", *(f"### {suite}\n\n{text}" for suite, text in tables.items())]
    return "\n\n".join(parts) + "\n"


def chart(machines: dict[str, dict[str, str]]) -> None:
    """From the page's own tables, so that it shows every machine that has a scan."""
    scans = {hardware: tables["scan"] for hardware, tables in machines.items() if "scan" in tables}
    figure = Figure(figsize=(10, 7), layout="constrained")
    panels = figure.subplots(1, len(scans), sharey=True, squeeze=False)[0]
    for axes, (hardware, text) in zip(panels, scans.items(), strict=True):
        rows = [line.strip("| ").split(" | ") for line in text.splitlines()[2:]]
        names = [case.partition(", k=")[0] for case, _, _ in rows]
        axes.barh(names, [int(share.removesuffix("%")) for _, _, share in rows], color="#2563eb")
        axes.axvline(100, color="#64748b", linestyle="--", linewidth=1)
        axes.set(xlabel="% of the read limit", xlim=(0, 150), ylim=(len(names) - 0.5, -0.5))
        axes.set_title(hardware.partition(";")[0].replace(" of ", " of\n"), size=9)
    figure.suptitle("Accuracy, full scan (100% hits)")
    figure.savefig(DOCS / "performance.png", dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="from --json, one for each machine")
    runs = [json.loads(path.read_text()) for path in parser.parse_args().results]
    page = DOCS / "benchmarks.md"
    page.write_text(updated(page.read_text(encoding="utf-8"), runs), encoding="utf-8")
    chart(published(page.read_text(encoding="utf-8")))


if __name__ == "__main__":
    main()
