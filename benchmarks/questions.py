"""CPU time to generate the paper's probe set, and to grade as many replies as it buys.

python -m benchmarks.questions

The replies are made up: 1,200 characters of working, then a right answer or another question's.
"""

import time
from collections import Counter
from statistics import fmean

from dynamictrf.grading import chance, grade, reference_rules
from dynamictrf.problems import PROBE_TASKS, PROBLEMS
from dynamictrf.problems.generation import generate

WORKING = "From node 3 we reach 7 (weight 2 < 5), so **the queue** is now 7 → 12 → 4.\n" * 16


def main():
    started = time.process_time()
    questions = generate(PROBE_TASKS, 1000)
    print(f"generate {len(questions):,} questions: {time.process_time() - started:.1f} s")

    for style, ending, samples in [
        ("tagged", "<answer>{}</answer>", 80),
        ("untagged", "So the answer is {}.", 4),
    ]:
        started = time.process_time()
        for index, question in enumerate(questions):
            for sample in range(samples):
                grade(question, WORKING + ending.format(questions[index - sample % 2].answer))
        elapsed = time.process_time() - started
        print(f"grade {len(questions) * samples:,} {style} replies: {elapsed:.1f} s")

    scores_without_a_model()


def scores_without_a_model():
    for task in (task for task, problem in PROBLEMS.items() if not problem.answer_is_given):
        own = generate([task], 1000)
        ((commonest, _),) = Counter(question.answer for question in own).most_common(1)
        constant = fmean(grade(q, f"<answer>{commonest}</answer>").correct for q in own)
        scores = {"chance": fmean(map(chance, own)), "commonest answer": constant}
        for rule in reference_rules(own[0]):
            scores[rule] = fmean(reference_rules(question)[rule] for question in own)
        print(task, *(f"{name} {score:.1%}" for name, score in scores.items()), sep="  ")


if __name__ == "__main__":
    main()
