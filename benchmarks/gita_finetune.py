"""Fine-tune SmolVLM-256M on small cycle and connectivity questions, in each modality.

    python -m benchmarks.gita_finetune WORK_DIR [text] [vision] [both]

Run it again to resume. `benchmarks.gita_scores` then measures the adapters.
"""

import argparse
import os
from pathlib import Path

from benchmarks.gita_questions import small_questions
from dynamictrf.gita import building
from dynamictrf.gita.dataset import split_of
from dynamictrf.gita.plan import plan_finetune
from dynamictrf.gita.settings import Finetune
from dynamictrf.gita.training import train
from dynamictrf.readers.question_files import write_questions

WORDING = Path(__file__).parents[1] / "examples" / "gita-brief-prompts.toml"
# A picture costs as much to encode as ten samples do to train on, so text gets more graphs.
# The split is a hash of the graph: both datasets hold out the test graphs of the smaller.
GRAPHS = {"text": 2000, "vision": 308, "both": 308}
STEPS = {"text": 400, "vision": 120, "both": 240}


def dataset_folder(work, graphs):
    folder = work / f"graphs-{graphs}"
    dataset = building.start(small_questions(graphs), folder, "base", WORDING)
    for task in dataset.tasks:
        building.draw_missing(dataset, task)
    building.finish(dataset)
    return folder


def write_held_out(work):
    """The test graphs in two halves, for examples/gita-tuned.toml."""
    held_out = [q for q in small_questions(min(GRAPHS.values())) if split_of(q) == "test"]
    graphs = sorted({question.graph_id for question in held_out})
    for name, half in (("probe", graphs[::2]), ("evaluation", graphs[1::2])):
        write_questions([q for q in held_out if q.graph_id in half], work / f"{name}.jsonl")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("modalities", nargs="*", default=list(STEPS))
    arguments = parser.parse_args()
    os.environ.setdefault("DYNAMICTRF_FEATURES", str(arguments.work / "features"))
    write_held_out(arguments.work)
    for modality in arguments.modalities:
        settings = Finetune(
            data=str(dataset_folder(arguments.work, GRAPHS[modality])),
            out=str(arguments.work / modality),
            modality=modality,
            steps=STEPS[modality],
            learning_rate=5e-4,
            projector_learning_rate=5e-5,
            lora_dropout=0,
            checkpoint_every=20,
        )
        train(plan_finetune(settings))


if __name__ == "__main__":
    main()
