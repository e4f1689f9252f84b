import csv

from tests.support.provider import Answer


class Workload:
    """A service map too large to show, two wordings of a question on each service, and a model
    that is right whenever its prompt has more than the question.
    """

    def __init__(self, study, services=60):
        self.study, self.folder = study, study.file.parent
        self.triples = [(f"Service {n}", "owned by", f"Team {n % 12}") for n in range(services)]
        self.triples += [(f"Service {n}", "calls", f"Service {n + 1}") for n in range(services - 1)]
        self.rows = [
            [text.format(f"service {n}"), f"Team {n % 12}"]
            for n in range(services)
            for text in ("Who owns {}?", "Which team is {}'s owner?")
        ]
        self.truth = dict(self.rows)
        study.provider.responder = self.respond
        study.settings["probe"] = {"trfs": ["set", "list"], "k": 1}
        study.settings["evaluation"] = {"k": 1}
        study.questions(file="q.csv", graph="map.csv")
        self.save()

    def respond(self, call):
        text = next((text for text in self.truth if text in call.text), None)
        right = text and not call.text.startswith(text)
        return Answer(f"<answer>{self.truth[text] if right else 'Nobody'}</answer>", 5)

    def save(self):
        for name, rows in (
            ("map.csv", [("head", "relation", "tail"), *self.triples]),
            ("q.csv", [("question", "answer"), *self.rows]),
        ):
            with (self.folder / name).open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        return self.study.ws
