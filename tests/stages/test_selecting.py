import csv
import json

import pytest

from dynamictrf import UserError, ask
from dynamictrf.stages import versions
from dynamictrf.stages.questions import evaluation_sets, probe_questions
from dynamictrf.stages.results import results_table
from tests.support import skilled
from tests.support.fleet import FLEET, fleet_examples
from tests.support.prefect_records import artifacts, latest_run, task_states
from tests.support.study import eventually

pytestmark = pytest.mark.usefixtures("brief_reports")


class Fleet:
    """An experiment on the fleet, with a model that is right if it is shown every answer."""

    def __init__(self, study):
        self.study, self.folder = study, study.file.parent
        self.graph = self.folder / "fleet.csv"
        with self.graph.open("w", newline="") as file:
            csv.writer(file).writerows([("head", "relation", "tail"), *FLEET])
        self.answers = {example.text: example.answers for example in fleet_examples(range(12))}
        study.provider.responder = self.respond
        study.settings["probe"] = {"trfs": ["triples", "yaml"], "k": 1}
        study.settings["evaluation"] = {"k": 1, "no_graph": False}
        study.questions(file="q.jsonl", graph="fleet.csv")
        self.save()

    def respond(self, call):
        known = next(answers for text, answers in self.answers.items() if text in call.text)
        return f"<answer>{'; '.join(a for a in known if a in call.text) or 'Nobody'}</answer>"

    def save(self):
        rows = ({"question": text, "answer": sorted(known)} for text, known in self.answers.items())
        (self.folder / "q.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def teach(self, wording, answer):
        self.answers |= {wording.format(n): (answer(n),) for n in range(20, 32)}
        self.save()

    def questions(self):
        ws = self.study.ws
        return probe_questions(ws), evaluation_sets(ws)["held out"]

    def route(self, text, **flags):
        return ask(self.graph, text, self.study.file, dry_run=True, **flags)


@pytest.fixture
def fleet(study):
    return Fleet(study)


RUNS = "Who runs Ship {}?", lambda n: f"Line {n % 5}"


def test_a_new_experiment_learns_what_to_show_and_can_draw_it(fleet):
    probe, held_out = fleet.questions()
    built = [question for question in [*probe, *held_out] if "built" in question.text]
    assert [question.graph.relations for question in built] == [("p1",)] * 12
    assert not any(question.known.outside for question in [*probe, *held_out])
    assert all(fleet.study.ws.presenter.prompt(question, "dot").picture for question in built)
    answer = fleet.route("who built shpi 41")
    assert (answer.about, answer.complete) == (("Ship 41",), True)
    assert set(answer.nodes) == {"Ship 41", "Yard 5"}


@pytest.mark.parametrize("side", [0, 1], ids=["probe", "evaluation"])
def test_a_questions_own_answer_has_no_effect_on_its_part(fleet, side):
    number = int(fleet.questions()[side][0].text.split("Ship ")[1].split()[0].rstrip("?"))
    text, parts, served = f"Whose zorp is Ship {number}?", [], []
    for answer in (f"Line {number % 5}", f"Port {number % 7}"):
        fleet.answers[text] = (answer,)
        fleet.save()
        parts += [question.graph for question in fleet.questions()[side] if question.text == text]
        fleet.study.set()  # An ask keeps its experiment open until the file is written.
        served.append(set(fleet.route("Whose zorp is Ship 41?").nodes))
    assert parts[0] == parts[1]
    # The published selector learns from that one row, unless it is held out.
    assert (served[0] != served[1]) == (side == 0)


def test_a_selector_is_published_pinned_and_rolled_back_with_its_version(fleet, cli):
    def is_learned():
        return set(fleet.route("Who runs Ship 41?", trf="triples").nodes) == {"Ship 41", "Line 1"}

    skilled.run(fleet.study)
    fleet.teach(*RUNS)
    skilled.train(fleet.study)
    assert not is_learned()  # The new version waits for its evaluation.
    skilled.evaluate(fleet.study)
    assert versions.current_number(fleet.study.ws) == 2 and is_learned()
    assert cli("versions", fleet.study.file, "--pin", 1).status == 0
    assert not is_learned()
    assert cli("versions", fleet.study.file, "--unpin").status == 0
    assert cli("versions", fleet.study.file, "--use", 2).status == 0
    assert is_learned()


def test_a_damaged_selector_is_trained_again_or_named(fleet):
    name = skilled.train(fleet.study)["selector"]
    file = fleet.study.ws.records.local / f"selectors/{name}.json"
    whole = file.read_bytes()
    file.write_bytes(whole[:99])
    assert len(fleet.route("Who built Ship 41?").nodes) == 2 and file.read_bytes() == whole
    file.unlink()
    fleet.teach(*RUNS)
    fleet.study.set()
    with pytest.raises(UserError, match=f"{name}.json is missing or damaged"):
        fleet.route("Who built Ship 41?")
    assert "version 1 is damaged" in skilled.train(fleet.study)["decision"]


def test_the_wide_route_is_served_to_a_model_that_needs_it(fleet):
    fleet.study.provider.responder = lambda call: (
        fleet.respond(call) if "insured" in call.text else "<answer>Nobody</answer>"
    )
    fleet.teach(*RUNS)
    fleet.study.set(probe={"trfs": ["triples", "triples@wide"]})
    skilled.run(fleet.study)
    answer = fleet.route("Who built Ship 41?")
    assert answer.trf == "triples@wide" and {"Yard 5", "Mutual 2"} < set(answer.nodes)


def test_an_experiment_keeps_the_neighbourhood_that_it_started_with(fleet):
    skilled.run(fleet.study.questions(select="neighbourhood"))
    pins = fleet.study.ws.records.local / "pins.json"
    released = {k: v for k, v in json.loads(pins.read_text()).items() if k != "selection"}
    pins.write_text(json.dumps(released))
    fleet.study.questions(select=None).set(probe={"trfs": ["triples", "yaml", "triples@wide"]})
    assert fleet.study.buy() == 0 and "Mutual 2" in fleet.route("Who built Ship 41?").nodes
    with pytest.raises(UserError, match="context_tokens does not apply to a neighbourhood"):
        probe_questions(fleet.study.questions(context_tokens=500).ws)
    assert fleet.study.questions(select="learned").buy() > 0


def test_init_writes_learned_and_one_word_turns_it_into_the_neighbourhood(fleet, cli):
    file = fleet.folder / "new.toml"
    cli("init", file, "--questions", fleet.folder / "q.jsonl", "--graph", fleet.graph)

    def median_edges(select):
        file.write_text(written.replace('select = "learned"', f'select = "{select}"'))
        return json.loads(cli("estimate", file, "--json").out)["own_questions"]["median_edges"]

    written = file.read_text().replace('"dot", "neato", ', "")
    assert median_edges("learned") < 10 < median_edges("neighbourhood")


def test_hops_is_an_upper_bound_on_a_learned_path(fleet):
    text = "Where are the sisters of Ship 41 based?"
    assert "Ship 5" in fleet.route(text, trf="triples").nodes
    near = fleet.route(text, trf="triples", hops=1)
    assert set(near.nodes) == {"Ship 41", "Yard 5", "Line 1", "Port 6", "Mutual 2"}
    assert not near.complete and "--hops shows more" in " ".join(near.notes)


def test_a_row_with_no_node_is_a_miss_and_a_file_of_them_is_refused(fleet, cli):
    fleet.answers["Who won?"] = ("Yard 1",)
    fleet.save()
    assert "No node is found for 1 question" in cli("estimate", fleet.study.file).out
    fleet.answers = {f"Who won {word}?": ("Yard 1",) for word in ("gold", "silver", "bronze")}
    fleet.save()
    refused = cli("estimate", fleet.study.file)
    assert refused.status == 2 and "name no node of their graph" in refused.err


def test_exported_questions_read_back_with_their_parts(fleet, cli):
    before, _ = fleet.study.questions(max_edges=3) and fleet.questions()
    assert any(question.graph.cut_lists for question in before)
    assert cli("export", fleet.study.file, "questions", fleet.folder / "out.jsonl").status == 0
    fleet.study.set(evaluation={"questions": {"file": "q.jsonl", "graph": "fleet.csv"}})
    after = probe_questions(fleet.study.questions(file="out.jsonl", graph=None).ws)
    assert [question.graph for question in after] == [question.graph for question in before]


@pytest.mark.slow
def test_a_run_selects_in_prefect_and_estimate_prices_a_retrained_selector(fleet, cli, prefect):
    study = fleet.study.set(name="selecting")
    fleet.answers |= {RUNS[0].format(n): (f"Port {n % 7}",) for n in range(20, 32)}
    fleet.save()
    assert cli("run", study.file).status == 0
    run = latest_run("rebuild", "selecting")
    eventually(lambda: {"train-selector", "select"} <= task_states(run).keys())
    assert any("median_edges" in shown for shown in artifacts(run).values())
    assert "neighbourhood" in set(results_table(study.ws)["method"])

    fleet.teach(*RUNS)  # Corrected answers teach another path for the same questions.
    found, before = json.loads(cli("estimate", study.file, "--json").out), len(study.provider.calls)
    assert "would be bought again" in cli("estimate", study.file).out
    assert cli("run", study.file).status == 0
    bought = len(study.provider.calls) - before
    assert found["own_questions"]["calls_bought_again"] == found["calls"] == bought >= 24
