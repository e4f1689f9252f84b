"""A made-up graph with many relations, and questions of one or two steps or two constraints."""

import random
from collections import defaultdict
from itertools import product

from dynamictrf.graph.graph import Graph
from dynamictrf.graph.selection.labels import Example

_KINDS = "chief deputy former local rival legal senior junior foreign primary backup night"
_ROLES = (
    "supplier auditor mentor landlord sponsor courier tenant banker editor pilot broker tailor "
    "grocer plumber coach dentist florist jeweller mechanic notary optician porter referee surgeon"
)
_SYLLABLES = "ba ke lo mi nu pra sto vel dor qui zan fe gri hu"
WORDINGS = {
    1: ["Who is the {0} of {a}?", "Name {a}'s {0}.", "{a} has which {0}?"],
    2: [
        "Who is the {1} of the {0} of {a}?",
        "Name the {1} of {a}'s {0}.",
        "Who is {a}'s {0}'s {1}?",
    ],
    "both": ["Who has {a} as {0} and {b} as {1}?", "Whose {0} is {a} and whose {1} is {b}?"],
}


class WordedGraph:
    def __init__(self, nodes=1500, edges=15_000, relations=288, seed=0):
        self.rng = rng = random.Random(seed)
        names = {}
        while len(names) < nodes:
            words = ("".join(rng.choices(_SYLLABLES.split(), k=3)).title() for _ in range(2))
            names[" ".join(words)] = None
        names = list(names)
        pairs = list(product(_KINDS.split(), _ROLES.split()))
        self.relations = ["_".join(pair) for pair in rng.sample(pairs, relations)]
        rows = (
            (rng.choice(names), rng.choice(self.relations), rng.choice(names)) for _ in range(edges)
        )
        self.triples = [row for row in dict.fromkeys(rows) if row[0] != row[2]]
        self.popular = names[:6]  # the tails of long lists, which only a second name narrows
        self.triples += [
            (name, self.relations[n % 2], rng.choice(self.popular[n % 2 :: 2]))
            for name in names[6:]
            for n in range(2)
        ]
        self.graph = Graph.from_triples(self.triples)
        self._out, self._into = defaultdict(list), defaultdict(set)
        for head, relation, tail in self.triples:
            self._out[head].append((relation, tail))
            self._into[tail, relation].add(head)

    def example(self, kind):
        while True:
            a, first, middle = self.rng.choice(self.triples[: -2 * len(self._out)])
            second, b = self.rng.choice(self._out[a if kind == "both" else middle] or [(first, a)])
            if kind == "both":
                second, b = next((edge for edge in self._out[a] if edge[1] in self.popular), (0, 0))
                a, answers = middle, self._into[middle, first] & self._into[b, second]
            else:
                answers = self._follow({a}, first)
                answers = self._follow(answers, second) - {a} if kind == 2 else answers
            if answers:
                said = (relation.replace("_", " ") for relation in (first, second))
                text = self.rng.choice(WORDINGS[kind]).format(*said, a=a, b=b)
                return Example(text, tuple(sorted(answers)))

    def _follow(self, nodes, relation):
        return {tail for node in nodes for name, tail in self._out[node] if name == relation}
