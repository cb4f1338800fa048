"""Compares the default recipe with the paper's, and ablates it. See docs/benchmarks.md.

python -m benchmarks.recipe compare --data corpus --curve dev.tsv --tests flores.tsv --out compare
python -m benchmarks.recipe ablation --data corpus --tests flores.tsv --out ablation
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.runs import (
    ExperimentRunner,
    Run,
    add_runner_arguments,
    format_pair_count,
    print_table,
    read_minutes,
)
from t5lite.analysis.curves import TrainingCurves

PAPER_TIME_FACTOR = 10  # the paper's recipe trains this many times longer
MAX_CURVE_LINES = 200
# Each component of the default recipe, and the flags that remove it.
ABLATIONS = {
    "nothing": "",
    "learned pieces": "--vocab paper",
    "alignment-based embedding init": "--new-rows spelling",
    "per-tensor learning rates": "--optimizer adamw",
    "small batches": "--accum 64",
    "warmup and decay": "--schedule constant",
    "zero dropout": "--dropout 0.1",
    "sampled head gradient": "--head-gradient exact",
}


def compare_recipes(runner: ExperimentRunner, args: argparse.Namespace) -> None:
    dev_set = runner.write_test_set("curve", args.curve, MAX_CURVE_LINES)
    common = ["--model", args.model, "--data", *args.data, "--valid", dev_set, "--max-minutes"]
    paper = [PAPER_TIME_FACTOR * args.minutes, "--recipe", "paper", "--valid-every", 12]
    runs = {"`--recipe paper`": runner.submit_training("paper", *common, *paper)}
    for seed in (0, 1):
        flags = [*common, args.minutes, "--seed", seed]
        runs[f"defaults, seed {seed}"] = runner.submit_training(f"defaults-{seed}", *flags)
    print_scores("Recipe", runs, runner, args.tests)
    plot_bleu(
        {name.strip("`"): run.result() for name, run in runs.items()}, args.out / "recipes.png"
    )


def run_ablations(runner: ExperimentRunner, args: argparse.Namespace) -> None:
    common = ["--model", args.model, "--data", *args.data, "--valid", "none"]
    common += ["--max-minutes", args.minutes]
    runs = {}
    for component, flags in ABLATIONS.items():
        label = f"{component} (`{flags}`)" if flags else component
        name = f"without-{component.replace(' ', '-')}"
        runs[label] = runner.submit_training(name, *common, *flags.split())
    print_scores("Removed", runs, runner, args.tests)


def print_scores(
    title: str, runs: dict[str, Run], runner: ExperimentRunner, test_specs: list[str]
) -> None:
    test_sets = [runner.write_test_set(Path(spec).stem, spec) for spec in test_specs]
    futures = [runner.submit_scoring(list(runs.values()), path, "en-pt") for path in test_sets]
    rows: list[list[object]] = [
        [name, f"{read_minutes(run):.1f}", format_pair_count(run)] for name, run in runs.items()
    ]
    for future in futures:
        for row, score in zip(rows, future.result(), strict=True):
            row += [score, score.format_p_value()]
    columns = [column for path in test_sets for column in (path.stem, "p")]
    print_table([title, "Minutes", "Pairs", *columns], rows)


def plot_bleu(run_directories: dict[str, Path], output_path: Path) -> None:
    figure = Figure(figsize=(7, 3.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    for name, directory in run_directories.items():
        curves = TrainingCurves.load(directory)
        minutes = curves.get_minutes_at(curves.bleu_steps)
        axes.plot(minutes, curves.bleu, marker="o", ms=4, label=name)
    axes.set(xlabel="minutes of training", ylabel="BLEU on the dev set")
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(output_path)


def main() -> None:
    experiments = {"compare": compare_recipes, "ablation": run_ablations}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("experiment", choices=experiments)
    add("--data", nargs="+", required=True, metavar="SPEC")
    add("--tests", nargs="+", required=True, metavar="SPEC")
    add("--curve", metavar="SPEC", help="the dev set for the plot of `compare`")
    add("--model", default="small")
    add("--minutes", type=float, default=3, help="time budget of each run of the default recipe")
    add_runner_arguments(parser)
    args = parser.parse_args()
    if args.experiment == "compare" and not args.curve:
        parser.error("compare requires --curve")
    experiments[args.experiment](ExperimentRunner(args), args)


if __name__ == "__main__":
    main()
