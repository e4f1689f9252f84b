"""A STAND-IN for the paper's encoder, for the worlds where the real one would take too long.

It keeps the recipe: the same winner labels, multi-label BCE, and the epoch of best validation GRE.
Only the network differs: a small perceptron that is handed the task and the graph's features,
which the encoder has to find in text.
"""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier

from dynamictrf.gre import Objective, Outcomes
from dynamictrf.problems import PROBE_TASKS
from dynamictrf.question import Question
from dynamictrf.routers.encoder.examples import Examples
from dynamictrf.routers.features import measure
from dynamictrf.routers.validation import mean_score
from dynamictrf.settings.router import PAPER_ALPHA, RouterSettings

EPOCHS = 30


def stand_in_choices(probe: Outcomes, questions: Sequence[Question], seed: int) -> list[str]:
    settings = RouterSettings(alpha=PAPER_ALPHA)
    examples = Examples.of(probe, settings)
    labelled = [probe.questions[id_] for id_ in examples.labels.index]
    features = measure(labelled)
    centre, scale = features.mean(axis=0), features.std(axis=0)

    def inputs(some: Sequence[Question]) -> np.ndarray:
        tasks = np.array([[question.task == task for task in PROBE_TASKS] for question in some])
        return np.hstack([2.0 * tasks, (measure(some) - centre) / scale])

    rng = np.random.RandomState(seed)
    network = MLPClassifier((64,), batch_size=32, learning_rate_init=3e-3, random_state=rng)
    training, held_out = inputs(labelled), inputs(list(examples.held_out.questions.values()))
    classes, epochs = np.arange(len(probe.trfs)), []
    for _ in range(EPOCHS):
        network.partial_fit(training, examples.labels.to_numpy(int), classes=classes)
        scores = pd.DataFrame(network.predict_proba(held_out), columns=probe.trfs)
        epochs.append(
            (mean_score(scores, examples.held_out, Objective.of(settings)), deepcopy(network))
        )
    _, best = max(epochs, key=lambda epoch: epoch[0])
    return [probe.trfs[column] for column in best.predict_proba(inputs(questions)).argmax(axis=1)]
