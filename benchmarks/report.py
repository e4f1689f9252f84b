"""The report's size and cost at the paper's scale: python -m benchmarks.report [OUT.html]

The replies and their verdicts are made up. The samples carry the real prompts and a real
picture of a weighted 30-node graph, and replies of 16,000 characters.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np

from dynamictrf.evaluation.page import render_page
from dynamictrf.evaluation.report import Exchange, SentCall, build_report, table_files
from dynamictrf.problems.generation import generate
from dynamictrf.settings.questions import BASELINES
from dynamictrf.trfs.names import PAPER_TRFS
from dynamictrf.trfs.pictures.drawing import draw
from dynamictrf.trfs.prompts import Presenter
from tests.support.evidence import answers, evidence, questions, route

LABELS = [*PAPER_TRFS, "dot+set", "cot", "bag", "algorithmic", "graphdpr"]
# Table A12 of the paper. Connectivity asks ten questions of each graph.
GRAPHS = {
    "cycle": 4100,
    "topological_sort": 2910,
    "shortest_path": 1560,
    "max_flow": 1500,
    "matching": 1860,
    "hamilton_path": 900,
}


def made_up_evidence():
    benchmark = questions("connectivity", 1641, per_graph=10)
    benchmark += [question for task, count in GRAPHS.items() for question in questions(task, count)]
    links, classes = questions("link_prediction", 1000), questions("node_classification", 300)
    sets = {"gvlqa": benchmark, "grqc": links[:500], "hepth": links[500:]}
    sets |= {"cora": classes[:150], "polblogs": classes[150:]}
    asked = [*benchmark, *links, *classes]
    rng = np.random.default_rng(0)
    truths = {label: (rng.uniform(0.4, 0.9), rng.uniform(8, 600, len(asked))) for label in LABELS}
    routes = [route(f"{kind} router", asked, "neato") for kind in ("lookup", "outcome", "encoder")]
    routes += [route(f"outcome at alpha {a}", asked, "set", "alpha", a) for a in (0, 0.5, 1)]
    return evidence(sets, answers(asked, truths, 3), routes, baselines=BASELINES)


def long_exchanges():
    (question,) = generate(["shortest_path"], 1, nodes=(30, 30))
    png = draw(Presenter().prompt(question, "neato").picture, timeout_s=300)
    exchanges = []
    for label in LABELS:
        prompt = Presenter().prompt(question, label if label in LABELS[:9] else "set")
        call = SentCall(prompt.text, "0 -> 12, " * 1778, png if prompt.picture else None)
        calls = [call] * (3 if label == "graphdpr" else 1)
        exchanges.append(Exchange(label, calls, False, "0-12 is not an edge", 4096, "length"))
    return exchanges


def main():
    facts, exchanges = made_up_evidence(), long_exchanges()
    start = time.process_time()
    report = build_report(facts)
    page = render_page(report, {id_: exchanges for _, id_ in report.picks})
    table_files(report)
    seconds = time.process_time() - start
    shown = page.count(b'class="sample"')
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{sum(map(len, facts.sets.values())):,} questions, {len(facts.answers):,} answers")
    print(f"page: {len(page) / 1e6:.1f} MB, with {shown} of {len(report.picks)} samples")
    print(f"CPU: {seconds:.0f} s; peak memory: {peak_gb:.1f} GB")
    if len(sys.argv) > 1:
        Path(sys.argv[1]).write_bytes(page)


if __name__ == "__main__":
    main()
