import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import pandas as pd
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from dynamictrf import NoNodeError, UserError, ask, context, open_graph
from dynamictrf.tokens import count_tokens
from dynamictrf.trfs.texts.forms import TEXTS
from tests.support.provider import Provider
from tests.support.skilled import evaluate, train
from tests.support.study import Study
from tests.support.workload import Workload

ALIEN, DRAMAS, OWNER = "Who directed Alien?", "Which films are a drama?", "Who owns Service 7?"
BY_SCOTT = ("Alien", "directed_by", "Ridley Scott")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with Provider() as provider:
        workload = Workload(Study(provider, tmp_path_factory.mktemp("trained")), services=42)
        train(workload.study.set(probe={"trfs": ["yaml", "direct"]}))
        evaluate(workload.study)
        yield workload


def test_a_context_has_the_facts_and_no_question(films):
    found = context(open_graph(films), ALIEN)
    assert (found.about, found.triples, found.trf) == (("Alien",), (BY_SCOTT,), "triples")
    assert found.complete and found.answer is None and "1 edge" in found.notes[-1]
    assert "Ridley Scott" in found.text and "Who" not in found.text and "answer" not in found.text
    assert found.tokens == count_tokens(found.text)
    assert found.text in ask(films, ALIEN, names=True, dry_run=True).prompt


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--attribute", "no node attribute"), ("--aliases", "does not exist")],
)
def test_a_bad_flag_stops_a_list_or_a_server_at_its_start(cli, films, tmp_path, flag, cause):
    (file := tmp_path / "questions.txt").write_text(ALIEN)
    for command in (("context", films, "--questions", file), ("mcp", films)):
        ran = cli(*command, flag, "missing")
        assert (ran.status, ran.out) == (2, "") and cause in ran.err


def test_a_misplaced_budget_or_a_fractional_limit_is_named(films):
    with pytest.raises(TypeError, match="max_tokens=500"):
        context(films, ALIEN, 500)
    with pytest.raises(UserError, match="max_edges is"):
        context(films, ALIEN, max_edges=10.0)


def test_a_graph_need_not_be_opened_first():
    frame = pd.DataFrame([BY_SCOTT], columns=["head", "relation", "tail"])
    network = nx.DiGraph([("Alien", "Ridley Scott", {"relation": "directed_by"})])
    for graph in (frame, network, [BY_SCOTT]):
        assert context(graph, ALIEN).triples == (BY_SCOTT,)


def test_a_cut_list_is_incomplete_and_the_note_names_the_bound(films):
    for flags, bound in [({"max_tokens": 200}, "--max-tokens"), ({}, "--max-edges")]:
        found = context(films, DRAMAS, **flags)
        assert not found.complete and bound in found.notes[-1]
    whole = context(films, DRAMAS, max_tokens=20_000, max_edges=1000)
    assert whole.complete and sum(tail == "Drama" for *_, tail in whole.triples) == 300


@pytest.mark.parametrize(
    "select", ["learned", pytest.param("neighbourhood", marks=pytest.mark.slow)]
)
def test_no_form_passes_the_budget(films, select):
    graph, sizes = open_graph(films), set()
    for trf in TEXTS:
        for budget in (30, 150, 700):
            try:
                found = context(graph, DRAMAS, max_tokens=budget, trf=trf, select=select)
            except UserError as error:
                assert "too small for one edge" in str(error) and budget < 700
            else:
                assert found.triples and count_tokens(found.text) == found.tokens <= budget
                sizes.add(budget)
    assert sizes >= {150, 700}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["Grzegorz Brzęczyszczykiewicz", "methylprednisolone besylate", "Արամ Խաչատրյան", "qzxv kwpjd"],
)
def test_the_estimate_is_above_a_real_tokenizers_count_for_rare_names(name):
    from llama_index.core.utils import get_tokenizer  # It ships with GPT-4's.

    rows = [("Hub", "has", f"{name} {letter}") for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    found = context(rows, "What does Hub have?", max_tokens=300)
    assert 180 < len(get_tokenizer()(found.text)) <= found.tokens <= 300


@pytest.mark.slow
@pytest.mark.parametrize("model", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_the_estimate_is_above_the_count_of_a_small_vocabulary(model):
    tokenizer, over = Tokenizer.from_pretrained(model), {}
    for name in (
        *("서울특별시", "Nguyễn Văn Thiệu", "Пётр Чайковский", "getUserByIdOrNull", "Αριστοτέλης"),
        *("부산 해운대", "Trần Hưng Đạo", "Жүсіпбек Аймауытов", "דוד בן גוריון", "齋藤龍興"),
        *("Oluwaseun Adeyemi", "Eyjafjallajökull", "kube-apiserver", "Tyrannosaurus rex"),
        *("Mäkelä Väinö", "Apichatpong Weerasethakul", "თბილისი", "திருவள்ளுவர்", "libgcrypt20"),
        *("Akira Kurosawa", "takashi shimura", "Baltasar Kormákur", "Une chambre en ville"),
    ):
        graph = open_graph([("Hub", "has", f"{name} {chr(65 + n)}") for n in range(26)])
        for budget in (150, 600):
            found = context(graph, "What does Hub have?", max_tokens=budget)
            if (real := len(tokenizer.encode(found.text))) > found.tokens:
                over[name, budget] = real, found.tokens
    assert not over


PROSE = {
    "Dutch": "De oude molen staat naast de rivier, en de eigenaar verkoopt meel aan de bakkers.",
    "Finnish": "Vanha mylly seisoo joen rannalla, ja sen omistaja myy jauhoja leipureille.",
    "Indonesian": "Penggilingan tua itu berdiri di samping sungai, dan pemiliknya menjual tepung.",
    "Swahili": "Kinu cha zamani kiko kando ya mto, na mmiliki wake huuza unga kwa waokaji.",
}


@pytest.mark.slow
@pytest.mark.parametrize("sentence", PROSE.values(), ids=PROSE)
def test_the_estimate_is_above_the_count_for_prose_in_other_languages(sentence):
    tokenizer = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    assert len(tokenizer.encode(sentence)) <= count_tokens(sentence)


def test_the_experiments_tokenizer_counts_the_budget(workload, study):
    by_byte = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer = Tokenizer(models.BPE({c: n for n, c in enumerate(by_byte.alphabet())}, []))
    tokenizer.pre_tokenizer = by_byte
    tokenizer.save(str(workload.folder / "tokenizer.json"))
    study.questions(tokenizer="tokenizer.json")
    found = context(workload.folder / "map.csv", "What is near Team 7?", study.file, 300)
    assert 200 < len(found.text.encode()) == found.tokens <= 300


@pytest.mark.parametrize(
    ("question", "flags", "cause"),
    [
        ("", {}, "empty"),
        (" \n", {}, "empty"),
        (None, {}, "empty"),
        (ALIEN, {"max_tokens": 5}, "too small for one edge"),
        (ALIEN, {"max_tokens": 0}, "too small"),
        (ALIEN, {"max_tokens": "500"}, "whole number"),
        (ALIEN, {"trf": "dot"}, "is a picture"),
        (ALIEN, {"about": "Alian"}, "Did you mean 'Alien'"),
    ],
)
def test_bad_input_gets_its_cause(films, question, flags, cause):
    with pytest.raises(UserError, match=cause):
        context(films, question, **flags)


def test_a_question_that_fits_nothing_has_an_error_of_its_own(films):
    with pytest.raises(NoNodeError):
        context(films, "Xyzzy?")
    with pytest.raises(TypeError, match="Did you mean 'max_edges'"):
        context(films, ALIEN, max_edge=5)


def test_a_version_gives_what_ask_shows_and_a_direct_answer(trained):
    study, graph = trained.study, open_graph(trained.folder / "map.csv")
    calls, found = len(study.provider.calls), context(graph, OWNER, study.file)
    assert found.triples == (("Service 7", "owned by", "Team 7"),) and found.answer == ["Team 7"]
    assert ask(graph, OWNER, study.file).answer == "Team 7" and found.trf == "yaml"
    assert found.text in ask(graph, OWNER, study.file, trf="yaml", dry_run=True).prompt
    assert context(graph, "Who never owned Service 7?", study.file).answer is None
    assert len(study.provider.calls) == calls


def test_no_answer_is_given_until_an_evaluation_has_shown_direct_to_be_accurate(workload, study):
    train(study.set(probe={"trfs": ["yaml", "direct"]}))
    graph = workload.folder / "map.csv"
    assert ask(graph, OWNER, study.file, trf="direct").answer == "Team 7"
    assert context(graph, OWNER, study.file).answer is None


def test_threads_get_what_one_thread_gets(trained):
    path, experiments = trained.folder / "map.csv", (trained.study.file, None)
    asked = [(text, experiment) for text, _ in trained.rows[:20] for experiment in experiments]
    graph, interval = open_graph(path), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:  # The graph's indexes are not built yet.
            together = list(pool.map(lambda one: context(graph, *one), asked))
    finally:
        sys.setswitchinterval(interval)
    assert together == [context(path, *one) for one in asked]


def test_an_edit_is_followed_and_a_vanished_graph_outlived(films):
    graph = open_graph(films)
    films.write_text(films.read_text().replace("Ridley", "Tony"))
    assert "Tony Scott" in context(graph, ALIEN).text
    films.unlink()
    found = context(graph, ALIEN)
    assert "Tony Scott" in found.text and "No such file" in found.notes[0]


def test_neither_prefect_nor_a_providers_sdk_is_imported(trained):
    program = (
        "import json, sys, dynamictrf\n"
        "found = dynamictrf.context(dynamictrf.open_graph(sys.argv[1]), *sys.argv[2:])\n"
        "print(json.dumps([found.answer, list(sys.modules)]))"
    )
    command = [sys.executable, "-c", program, trained.folder / "map.csv", OWNER, trained.study.file]
    answer, modules = json.loads(subprocess.check_output(command, timeout=120))
    heavy = {"prefect", "openai", "anthropic", "google.genai", "torch", "mcp"}
    assert answer == ["Team 7"] and not heavy.intersection(modules)
