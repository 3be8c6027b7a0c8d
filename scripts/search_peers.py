"""Random search and Optuna's samplers on tables of measured scores, by the method of docs/benchmarks.md."""

import argparse
import csv
import math
import random
import statistics
from pathlib import Path

import optuna

TRIALS = (16, 32, 64)
NOISE = 0.016

Row = tuple[float, ...]


class Table:
    """A grid of settings. A row that is missing or has no score is a launch that fails."""

    def __init__(self, path: Path) -> None:
        with path.open(newline="") as file:
            header, *rows = csv.reader(file)
        self.knobs = header[:-1]
        self.values = [sorted({float(row[column]) for row in rows}) for column in range(len(self.knobs))]
        self.scores: dict[Row, float] = {tuple(map(float, row[:-1])): float(row[-1]) for row in rows if row[-1]}
        ranked = sorted(self.scores, key=self.scores.__getitem__)
        self.median, self.best = ranked[len(ranked) // 2], self.scores[ranked[-1]]


def sampler(name: str, seed: int) -> optuna.samplers.BaseSampler:
    if name == "gp":
        return optuna.samplers.GPSampler(seed=seed)
    return optuna.samplers.TPESampler(seed=seed) if name == "tpe" else optuna.samplers.RandomSampler(seed=seed)


def shortfalls(table: Table, name: str, seed: int) -> list[float]:
    """How far the best-observed trial truly is from the table's best, in percent, after each count of trials."""
    noise = random.Random(seed)
    seen: list[tuple[float, float]] = []

    def objective(trial: optuna.Trial) -> float:
        # Positions, so that the sampler knows each knob's order.
        row = tuple(values[trial.suggest_int(knob, 0, len(values) - 1)] for knob, values in knobs)
        true = table.scores.get(row, 0.0)
        seen.append((true * math.exp(noise.gauss(0, NOISE)), true))
        return seen[-1][0]

    knobs = list(zip(table.knobs, table.values, strict=True))
    study = optuna.create_study(direction="maximize", sampler=sampler(name, seed))
    study.enqueue_trial({knob: values.index(at) for (knob, values), at in zip(knobs, table.median, strict=True)})
    study.optimize(objective, n_trials=max(TRIALS))
    return [100 * (1 - max(seen[:count])[1] / table.best) for count in TRIALS]


def means(rows: list[list[float]]) -> list[float]:
    return [statistics.fmean(column) for column in zip(*rows, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="a folder of CSV files")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--gp-seeds", type=int, default=20, help="the GP sampler takes about 15 s a run")
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tables = {path.stem: Table(path) for path in sorted(arguments.tables.glob("*.csv"))}
    for name, seeds in (("random", arguments.seeds), ("tpe", arguments.seeds), ("gp", arguments.gp_seeds)):
        print(f"\n{name}, Optuna {optuna.__version__}, {seeds} seeds: shortfall in % after {TRIALS} trials")
        rows = {stem: means([shortfalls(table, name, seed) for seed in range(seeds)]) for stem, table in tables.items()}
        for stem, row in {**rows, "mean": means(list(rows.values()))}.items():
            print(f"{stem:24}", " / ".join(f"{value:.1f}" for value in row), flush=True)


if __name__ == "__main__":
    main()
