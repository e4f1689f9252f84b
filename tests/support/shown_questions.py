"""One small question of each task, fixed here so that golden prompts do not move."""

from dynamictrf.question import KnownAnswer, Question, SmallGraph, TaskInputs

_PLAIN = ((2, 0), (0, 1), (1, 2), (3, 2))
_WEIGHTED = ((2, 0, 7), (0, 1, 0), (1, 2, 2.5), (3, 2, 10))

QUESTIONS = {
    question.task: question
    for question in (
        Question("connectivity", SmallGraph(5, _PLAIN), TaskInputs(source=0, target=4)),
        Question("cycle", SmallGraph(5, _PLAIN)),
        Question("topological_sort", SmallGraph(5, _PLAIN[1:])),
        Question("shortest_path", SmallGraph(5, _WEIGHTED), TaskInputs(source=0, target=3)),
        Question(
            "max_flow", SmallGraph(5, (*_WEIGHTED, (0, 2, 4))), TaskInputs(source=0, target=2)
        ),
        Question("matching", SmallGraph(5, ((0, 3), (4, 0), (1, 3))), TaskInputs(hosts=2)),
        Question("hamilton_path", SmallGraph(4, _PLAIN), TaskInputs(source=3)),
        Question(
            "gnn",
            SmallGraph(4, _PLAIN),
            TaskInputs(features=((1, 0), (0, 1), (1, 1), (0, 0)), layers=1),
        ),
        Question(
            "link_prediction",
            SmallGraph(5, _PLAIN),
            TaskInputs(source=0, target=3),
            KnownAnswer.of("yes"),
        ),
        Question(
            "node_classification",
            SmallGraph(4, _PLAIN),
            TaskInputs(target=2, labels=(1, None, None, 0)),
            KnownAnswer.of("Class 1"),
        ),
    )
}
