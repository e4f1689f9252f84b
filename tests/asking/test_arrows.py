import pytest

from dynamictrf import UserError, ask, routed_messages

CHAIN = "service,depends on\nweb,gateway\ngateway,orders\norders,postgres\n"
BACKWARDS = "prerequisite,course\npostgres,orders\norders,gateway\ngateway,web\n"
UNTOLD = "from,to\nweb,gateway\ngateway,orders\norders,postgres\n"


@pytest.fixture
def solver(study, provider, graph_file):
    """What the solver says to a question, or None where it is left unchecked."""
    provider.responder = lambda call: "<answer>maybe</answer>"

    def right(question, text=CHAIN, **flags):
        return ask(graph_file(text), question, study.file, trf="set", **flags).right_answer

    return right


@pytest.mark.parametrize(
    ("text", "flags"), [(CHAIN, {}), (BACKWARDS, {}), (CHAIN, {"reverse": True})]
)
def test_each_wording_of_a_dependency_is_checked_whichever_way_the_arrows_run(solver, text, flags):
    for wording in (
        "Does {} depend on {}?",
        "does {} need {}",
        "Does the {} service require {}?",
        "Does {} rely on {}, directly or not?",
        "Does {} depend, directly or indirectly, on {}?",
        "Does {} transitively depend on {}?",
        "Is {} dependent on '{}'?",
        "Does {} have a dependency on {}?",
        "Tell me whether {} depends on {}.",
        "Is {1} a dependency of {0}?",
        "Is {1} one of {0}'s dependencies?",
        "Is {1} required by {0}?",
        "Is {1} a prerequisite for {0}?",
    ):
        assert solver(wording.format("web", "orders"), text, **flags) == "yes", wording
        assert solver(wording.format("orders", "web"), text, **flags) == "no", wording
    for question, right in {
        "Does web directly depend on postgres?": "no",
        "Does web depend on gateway directly?": "yes",
        "Is gateway a direct dependency of web?": "yes",
        "Is web a direct dependency of gateway?": "no",
        "What does gateway directly depend on?": "orders",
        "What does orders depend on?": "postgres",
        "What directly depends on orders?": "gateway",
        "What needs gateway?": "web",
        "List the direct dependencies of web.": "gateway",
    }.items():
        assert solver(question, text, **flags) == right, question


@pytest.mark.parametrize(
    "question",
    [
        "What does web depend on?",
        "What depends on postgres?",
        "Which databases does orders depend on?",
        "Does web indirectly depend on gateway?",
        "Does web not depend on postgres?",
        "Does web only depend on gateway?",
        "Does web depend on postgres or gateway?",
        "Do web and gateway depend on each other?",
        "Does web depend on postgres without gateway?",
        "Does anything depend on web?",
        "Is web independent of postgres?",
        "Does web depend on web?",
    ],
)
def test_a_wording_with_another_meaning_is_left_unchecked_with_the_arrows_told(
    graph_file, question
):
    route = ask(graph_file(CHAIN), question, dry_run=True)
    assert route.task == "free" and "i depends on j" in route.prompt
    assert "web" not in route.prompt and "postgres" not in route.prompt


def test_reaching_follows_the_arrows_and_reverse_turns_them(solver, cli, graph_file):
    assert solver("Can web reach postgres?") == "yes"
    assert solver("Can web reach postgres?", reverse=True) == "no"
    for flags, meaning in (((), "depends on"), (("--reverse",), "is needed by")):
        ran = cli("ask", graph_file(CHAIN), "Can web reach postgres?", "--dry-run", *flags)
        assert f'each arrow means "{meaning}"' in ran.out and f"that i {meaning} j." in ran.out
        assert "--reverse" in ran.err


def test_prompts_that_do_not_turn_on_the_arrows_meaning_stay_as_they_were(graph_file):
    for text, question in (
        (CHAIN, "Is there a cycle?"),
        (CHAIN, "In what order do I install these?"),
        (UNTOLD, "Can web reach postgres?"),
        (UNTOLD, "Does web depend on postgres?"),
    ):
        assert "An edge from i" not in ask(graph_file(text), question, dry_run=True).prompt


def test_a_dependency_is_not_checked_where_the_file_does_not_tell(graph_file):
    for text, flags in ((UNTOLD, {"directed": True}), (CHAIN, {"directed": False})):
        route = ask(graph_file(text), "Does web depend on postgres?", dry_run=True, **flags)
        assert route.task == "free" and "is not checked" in " ".join(route.notes)


def test_a_mistyped_dependency_gets_the_nearest_name(graph_file):
    with pytest.raises(UserError, match="Did you mean 'postgres'"):
        ask(graph_file(CHAIN), "Does web depend on postgress?", dry_run=True)


def test_with_names_each_arrow_is_labelled_with_its_meaning(graph_file):
    for reverse, edge in (
        (False, "web, depends on, gateway"),
        (True, "gateway, is needed by, web"),
    ):
        flags = {"names": True, "reverse": reverse, "dry_run": True}
        assert edge in ask(graph_file(CHAIN), "What breaks if orders fails?", **flags).prompt


BUILD = "In what order should I build them?"


def judged(graph_file, text, question, **flags):
    """Return whether web-first and db-first are called right."""
    messages = routed_messages(graph_file(text), question, **flags)
    number = messages.route.nodes.index
    orders = (("web", "auth", "db"), ("db", "auth", "web"))
    replies = ("->".join(str(number(name)) for name in order) for order in orders)
    return tuple(messages.read(f"<answer>{reply}</answer>").correct for reply in replies)


@pytest.mark.parametrize(
    "text",
    [
        *(f"{heading}\nweb,auth\nauth,db\n" for heading in ("caller,callee", "importer,imported")),
        "service,uses\nweb,auth\nauth,db\n",
        "head,relation,tail\nweb,includes,auth\nauth,includes,db\n",
    ],
)
def test_an_order_is_unverified_where_the_edges_may_put_either_end_first(graph_file, text):
    assert judged(graph_file, text, BUILD) == (None, None)
    assert judged(graph_file, text, BUILD, reverse=True) == (False, True)
    assert judged(graph_file, text, BUILD, directed=True) == (True, False)
    assert judged(graph_file, text, "Give a topological order.") == (True, False)


@pytest.mark.parametrize(
    "text",
    [
        *(f"{heading}\nweb,auth\nauth,db\n" for heading in ("from,to", "before,after")),
        *(f"{heading}\nweb,auth\nauth,db\n" for heading in ("parent,child", "task,blocks")),
        "head,relation,tail\nweb,runs_before,auth\nauth,runs_before,db\n",
    ],
)
def test_an_order_follows_arrows_that_are_bare_or_say_what_comes_first(graph_file, text):
    assert judged(graph_file, text, BUILD) == (True, False)
