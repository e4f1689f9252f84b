"""One small question of each task, fixed here so that golden prompts do not move."""

from dynamictrf.question import Question

_PLAIN = ((2, 0), (0, 1), (1, 2), (3, 2))
_WEIGHTED = ((2, 0, 7), (0, 1, 0), (1, 2, 2.5), (3, 2, 10))

QUESTIONS = {
    question.task: question
    for question in (
        Question("connectivity", 5, _PLAIN, source=0, target=4),
        Question("cycle", 5, _PLAIN),
        Question("topological_sort", 5, _PLAIN[1:]),
        Question("shortest_path", 5, _WEIGHTED, source=0, target=3),
        Question("max_flow", 5, (*_WEIGHTED, (0, 2, 4)), source=0, target=2),
        Question("matching", 5, ((0, 3), (4, 0), (1, 3)), hosts=2),
        Question("hamilton_path", 4, _PLAIN, source=3),
        Question("gnn", 4, _PLAIN, features=((1, 0), (0, 1), (1, 1), (0, 0)), layers=1),
        Question("link_prediction", 5, _PLAIN, source=0, target=3, answer="yes"),
        Question(
            "node_classification", 4, _PLAIN, target=2, labels=(1, None, None, 0), answer="Class 1"
        ),
    )
}
