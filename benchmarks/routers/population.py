"""The questions of the simulation: the paper's probe, and a test set of other graphs."""

import json
from dataclasses import dataclass
from pathlib import Path

from benchmarks.routers.worlds import Truth, World, simulate
from dynamictrf.gre import Outcomes
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.problems.generation import GENERATOR_VERSION, generate
from dynamictrf.question import Question

PAPER_PLAN = (1000, 10)  # questions a task, and k
THRIFTY_PLAN = (500, 1)
TEST_PER_TASK = 500


@dataclass(frozen=True)
class Population:
    probe: list[Question]
    test: list[Question]

    @classmethod
    def load(cls, cache: Path) -> "Population":
        saved = cache / f"questions-v{GENERATOR_VERSION}.json"
        if not saved.exists():
            sets = (
                generate(PROBE_TASKS, PAPER_PLAN[0]),
                generate(PROBE_TASKS, TEST_PER_TASK, seed=1),
            )
            saved.write_text(json.dumps([[q.to_row() for q in each] for each in sets]))
        probe, test = ([*map(Question.from_row, rows)] for rows in json.loads(saved.read_text()))
        seen = {question.graph_id for question in probe}
        return cls(probe, [question for question in test if question.graph_id not in seen])

    def truth(self, world: World) -> Truth:
        return simulate(world, self.probe + self.test)

    def buy(self, truth: Truth, per_task: int, k: int, repeat: int = 0) -> Outcomes:
        """Each repeat has new replies, and new questions for as long as there are any."""
        ids = []
        for task in PROBE_TASKS:
            own = [question.id for question in self.probe if question.task == task]
            ids += [own[(repeat * per_task + i) % len(own)] for i in range(per_task)]
        return truth.probe(ids, k, seed=repeat)
