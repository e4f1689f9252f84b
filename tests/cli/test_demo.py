import pytest

from dynamictrf.cli.demo import write_demo
from dynamictrf.engine.workspace import Workspace
from dynamictrf.evaluation.bootstrap import MIN_GRAPHS
from dynamictrf.settings import load_experiment
from dynamictrf.stages.questions import evaluation_sets, probe_questions


def test_the_demo_shows_each_answer_and_evaluates_enough_for_an_interval(tmp_path):
    ws = Workspace(load_experiment(write_demo(tmp_path, paper=False)))
    (evaluated,) = evaluation_sets(ws).values()
    assert len({question.graph_id for question in evaluated}) >= MIN_GRAPHS
    assert all(len(q.edges) < len(q.shown_in("neighbourhood").edges) for q in evaluated)
    assert all(q.known.values[0] in q.graph.names for q in [*probe_questions(ws), *evaluated])


@pytest.mark.parametrize("paper", [False, True])
def test_the_demo_keeps_a_file_that_is_there(tmp_path, paper):
    file = write_demo(tmp_path, paper=paper)
    assert (load_experiment(file).router.kind == "encoder") == paper
    file.write_text("# edited")
    assert write_demo(tmp_path, paper=paper).read_text() == "# edited"
