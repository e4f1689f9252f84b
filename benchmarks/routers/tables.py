"""The benchmark's results as Markdown tables. Brackets hold 95% bootstrap intervals."""

import numpy as np
import pandas as pd

from benchmarks.routers.population import PAPER_PLAN, THRIFTY_PLAN
from benchmarks.routers.simulated import CURVE_PLANS, DRAWS, EQUAL_PLANS, Results, calls
from dynamictrf.problems import PROBE_TASKS

NOT_METHODS = ["task", "graph", "weight", "split"]
TOLD_BY_SIZE = ["node_count", "edge_count", "cycle_check"]
LEAST_GAIN = 1.5  # points of accuracy over the lookup
TOLERANCE = 2.0  # percent of GRE under the paper's recipe


def real_table(scored: dict[str, pd.DataFrame], trfs: dict[str, list[str]], judge: bool) -> str:
    draws = {model: _accuracy_draws(table, trfs[model]) for model, table in scored.items()}
    draws["mean"] = sum(draws.values()) / len(draws)
    rows = []
    for model, own in draws.items():
        routers = [kind for kind in ("outcome", "encoder") if kind in own]
        gains = {f"{kind} - lookup": own[kind] - own["lookup"] for kind in routers}
        gains["outcome - best fixed"] = own["outcome"] - own["best fixed"]
        levels = {name: f"{own[name][0]:.1f}" for name in ("best fixed", "lookup", *routers)}
        rows.append({"model": model} | levels | {k: interval(v) for k, v in gains.items()})
    if not judge:
        return markdown(rows)
    met = draws["mean"]["outcome"][0] - draws["mean"]["lookup"][0] >= LEAST_GAIN and all(
        own["outcome"][0] >= own["best fixed"][0] for own in draws.values()
    )
    target = f"{LEAST_GAIN} points over the lookup, and never below the best fixed form"
    return f"{markdown(rows)}\n\nTarget, {target}: {'met' if met else 'MISSED'}."


def gain_table(scored: dict[str, pd.DataFrame], trfs: dict[str, list[str]]) -> str:
    """The outcome router's gain by task, and without the tasks whose answer its inputs tell."""
    tasks = sorted(set().union(*(table["task"] for table in scored.values())))
    scopes = {task: [task] for task in tasks}
    scopes[f"all but {', '.join(TOLD_BY_SIZE)}"] = [t for t in tasks if t not in TOLD_BY_SIZE]
    rows = []
    for name, scope in scopes.items():
        gains = {}
        for model, table in scored.items():
            draws = _accuracy_draws(table[table["task"].isin(scope)], trfs[model])
            gains[model] = draws["outcome"] - draws["lookup"]
        gains["mean"] = sum(gains.values()) / len(gains)
        rows.append({"task": name} | {model: interval(gain) for model, gain in gains.items()})
    return markdown(rows)


def task_table(worlds: dict[str, Results]) -> str:
    """The thrifty outcome router's GRE over that of the paper's recipe, in percent."""
    rows, misses, cells = [], [], 0
    for world, results in worlds.items():
        ours = results.task_gre("outcome", THRIFTY_PLAN)
        for recipe in ("encoder", "stand-in"):
            if (recipe, PAPER_PLAN) not in results.runs:
                continue
            gains = (100 * (ours / results.task_gre(recipe, PAPER_PLAN) - 1)).T
            by_task = dict(zip(PROBE_TASKS, gains, strict=True))
            name = f"{world}, {recipe}"
            rows.append({"world, recipe": name} | {t: interval(g) for t, g in by_task.items()})
            misses += [f"{t} ({name})" for t, gain in by_task.items() if gain[0] < -TOLERANCE]
            cells += len(by_task)
    verdict = f"MISSED in {len(misses)} of {cells}: {'; '.join(misses)}" if misses else "met"
    return f"{markdown(rows)}\n\nTarget, within {TOLERANCE:g}% on every task: {verdict}."


def world_table(worlds: dict[str, Results]) -> str:
    columns = [(method, THRIFTY_PLAN) for method in ("lookup", "outcome")]
    columns += [(method, PAPER_PLAN) for method in ("lookup", "stand-in", "encoder", "outcome")]
    return markdown(
        [
            {"world": world}
            | {
                f"{method}, {calls(plan):,}": f"{results.mean_gre(method, plan)[0]:.2f}"
                if (method, plan) in results.runs
                else ""
                for method, plan in columns
            }
            for world, results in worlds.items()
        ]
    )


def plan_table(worlds: dict[str, Results]) -> str:
    """The outcome router's mean GRE over that of the stand-in at the paper's plan, in percent."""
    rows = []
    for plan in sorted({*CURVE_PLANS, *EQUAL_PLANS}, key=calls):
        ratios = [
            results.mean_gre("outcome", plan) / results.mean_gre("stand-in", PAPER_PLAN)
            for results in worlds.values()
        ]
        gains = 100 * (np.array(ratios) - 1)
        sizes = {"per_task": f"{plan[0]:,}", "k": plan[1], "calls": f"{calls(plan):,}"}
        worst = f"{gains[:, 0].min():+.1f}"
        rows.append(sizes | {"mean of the worlds": interval(gains.mean(axis=0)), "worst": worst})
    return markdown(rows)


def _accuracy_draws(table: pd.DataFrame, trfs: list[str]) -> pd.DataFrame:
    """Accuracy (%) of each method: first as measured, then over resampled graphs.

    Models that answered the same graphs get the same draws, so that their mean is paired too.
    """
    methods = table.drop(columns=NOT_METHODS, errors="ignore")
    right = methods.mul(table["weight"], axis=0).groupby(table["graph"].to_numpy()).sum()
    asked = table.groupby("graph")["weight"].sum().to_numpy()
    size = len(asked)
    drawn = np.random.default_rng(0).multinomial(size, np.ones(size) / size, DRAWS)
    counts = np.vstack([np.ones(size), drawn])
    draws = pd.DataFrame(100 * counts @ right.to_numpy() / (counts @ asked)[:, None])
    draws.columns = right.columns
    return draws.drop(columns=trfs).assign(**{"best fixed": draws[draws.loc[0, trfs].idxmax()]})


def interval(draws: np.ndarray | pd.Series) -> str:
    measured, *resampled = draws
    low, high = np.percentile(resampled, [2.5, 97.5])
    return f"{measured:+.1f} [{low:+.1f}, {high:+.1f}]"


def markdown(rows: list[dict[str, object]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
