"""Teams that own more services than can be shown, and a model that is right on what it sees."""

import csv
import json
import re

import pandas as pd

from dynamictrf import ask
from dynamictrf.stages.evaluations import report_folder
from tests.support.provider import Answer

MOST_CALLED = "Which service is called the most?"


def query(start, step, result="list"):
    return json.dumps({"start": start, "steps": [{"follow": step}], "result": result})


def asks_for_a_query(call):
    return call.text.startswith("Write a query")


class Estate:
    """Team n owns 12 + n services, and `max_edges` is 10. Most services call Service 7.

    `first_tries` and `second_tries` replace the model's queries, where they are set.
    """

    def __init__(self, study, teams=24):
        self.study, self.graph = study, study.file.parent / "estate.csv"
        owners = [f"Team {team}" for team in range(teams) for _ in range(12 + team)]
        self.triples = [(team, "owns", f"Service {n}") for n, team in enumerate(owners)]
        self.triples += [(f"Service {n}", "calls", "Service 7") for n in range(8, 60)]
        self.triples += [(f"Service {n}", "calls", f"Service {n + 1}") for n in range(60, 70)]
        self.rows = [(f"Who owns Service {n}?", owners[n], "owner") for n in range(100, 500, 4)]
        self.rows += [
            (f"How many services does Team {team} own?", 12 + team, "count")
            for team in range(teams)
        ]
        self.first_tries = self.second_tries = None
        study.provider.responder = self.respond
        study.settings["probe"] = {"trfs": ["triples", "direct", "query"], "k": 1}
        study.settings["evaluation"] = {"k": 1, "no_graph": False, "neighbourhood": False}
        study.questions(file="q.csv", graph="estate.csv", max_edges=10)
        self.save()

    def ask(self, question, **flags):
        return ask(self.graph, question, self.study.file, **flags)

    def reported(self, name):
        return report_folder(self.study.ws).local / name

    def shares(self):
        table = pd.read_parquet(self.reported("tables/computed.parquet"))
        return table.set_index(["route", "task"])

    def respond(self, call):
        asked = re.findall(r"(?:Who owns|How many|Which service).*\?", call.text)[-1]
        name = (re.findall(r"(?:Team|Service) \d+", asked) or [None])[0]
        if asks_for_a_query(call):
            forced = self.second_tries if "That failed." in call.text else self.first_tries
            return Answer(forced or self._query(asked, name), 30)
        owned = re.findall(r"\((Team \d+), owns, (Service \d+)\)", call.text)
        found = [other for pair in owned if name in pair for other in pair if other != name]
        said = len(found) if asked.startswith("How many") else "; ".join(found) or "Nobody"
        return Answer(f"<answer>{said}</answer>", 5)

    def _query(self, asked, name):
        if asked == MOST_CALLED:
            return query([], "calls", "commonest")
        if asked.startswith("Who owns"):
            return query([name], "~owns")
        return query([name], "owns", "count" if asked.startswith("How many") else "list")

    def save(self):
        for path, rows in (
            (self.graph, [("head", "relation", "tail"), *self.triples]),
            (self.graph.with_name("q.csv"), [("question", "answer", "task"), *self.rows]),
        ):
            with path.open("w", newline="") as file:
                csv.writer(file).writerows(rows)
