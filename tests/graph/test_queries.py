import json
import random
import re
import sqlite3
from dataclasses import replace

import pytest

from dynamictrf.graph import query as queries
from dynamictrf.graph.comparing import QueryError
from dynamictrf.graph.graph import Graph, Texts
from dynamictrf.graph.index import GraphIndex
from dynamictrf.graph.parsed_queries import read_query
from dynamictrf.graph.query import answer_of, run
from dynamictrf.graph.written_queries import written

SHOPS = [
    *((shop, "sells", item) for shop, item in ("Ax", "Ay", "Bx", "Cx", "Cz")),
    ("A", "opened", "1990-06-01"),
    ("B", "opened", "7 March 1991"),
    ("C", "opened", "1989"),
    ("A", "staff", "1,200"),
    ("B", "staff", "9"),
    ("C", "staff", "unknown"),
    ("A", "size", "3 km"),
    ("B", "size", "2 kg"),
    ("A", "sold", "04/09/2020"),
]


def asked(index, **query):
    query = read_query(index, json.dumps({"start": [], "steps": []} | query))
    assert read_query(index, json.dumps(written(index, query))) == query
    result = run(index, query)
    return answer_of(index, query, result), index.graph.triples(result.edges)


@pytest.fixture(scope="module")
def shops():
    graph = Graph.from_triples(SHOPS)
    towns = Texts({"A": "Arle", "B": "Bure"}.get(name) for name in graph.names)
    return GraphIndex(replace(graph, attributes={"town": towns}))


def where(place, comparison, value):
    steps = [{"follow": "~sells"}, {"where": place, "is": comparison, "value": value}]
    return {"start": ["x"], "steps": steps}


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        (where("opened", ">", 1990), ["B"]),
        (where("opened", "=", "1990"), ["A"]),
        (where("opened", "<=", "June 1, 1990"), ["A", "C"]),
        (where("staff", ">", "10"), ["A"]),
        (where("town", "!=", "arle"), ["B"]),
        (where("sells", "=", "y"), ["A"]),
        (where("sells", "!=", "y"), ["B", "C"]),
        (where("name", "!=", "B"), ["A", "C"]),
        ({"result": "min", "by": "opened"}, ["C"]),
        ({"result": "max", "by": "staff"}, ["A"]),
        ({"steps": [{"follow": "sells"}], "result": "commonest"}, ["x"]),
        ({"steps": [{"follow": "~Sells"}], "result": "commonest"}, ["A", "C"]),
        ({"start": ["z"], "steps": [{"follow": "sells"}], "result": "count"}, ["0"]),
    ],
)
def test_values_are_compared_as_numbers_dates_or_names(shops, query, answer):
    assert asked(shops, **query)[0] == answer


def holding(*values):
    """Return a graph in which each node, from A on, has one of these values."""
    return GraphIndex(Graph.from_triples(zip("ABC", "vvv", values, strict=False)))


@pytest.mark.parametrize(
    ("smaller", "larger"),
    [
        ("2020-01-01", "3. Mai 2021"),
        ("$900 million", "$1.2 billion"),
        ("5%", "12%"),
        ("2024-03-07 09:00", "2024-03-07 17:00"),
        ("2024-03-01T01:00:00Z", "2024-02-29T23:00:00-05:00"),
    ],
)
def test_the_extremes_of_dates_times_and_amounts_are_found(smaller, larger):
    index = holding(smaller, larger)
    assert [asked(index, result=end, by="v")[0] for end in ("min", "max")] == [["A"], ["B"]]
    assert asked(index, steps=[{"where": "v", "is": ">", "value": smaller}])[0] == ["B"]


def test_a_day_holds_all_of_its_times():
    index = holding("2024-03-07T00:30:00", "2024-03-07T23:59:59", "2024-03-08T00:00:01")
    assert asked(index, steps=[{"where": "v", "is": "=", "value": "2024-03-07"}])[0] == ["A", "B"]


@pytest.mark.parametrize("other", ["1.200.000", "1h 30m", "500+", "c. 1900", "3.1.4", "2 hours"])
def test_a_value_that_cannot_be_put_in_order_is_named_and_not_skipped(other):
    for query in ({"result": "max", "by": "v"}, {"steps": [{"where": "v", "is": ">", "value": 1}]}):
        with pytest.raises(QueryError, match=re.escape(other)):
            asked(holding("95", other), **query)


@pytest.mark.parametrize("codes", [("007", "7"), ("9007199254740993", "9007199254740992")])
def test_a_code_equals_only_itself(codes):
    assert asked(holding(*codes), steps=[{"where": "v", "is": "=", "value": codes[0]}])[0] == ["A"]


def test_an_answer_comes_with_the_edges_that_support_it(shops):
    edges = asked(shops, **where("staff", ">", "10"))[1]
    assert edges == [("A", "sells", "x"), ("A", "staff", "1,200")]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"start": ["Nowhere"]}, "no node 'Nowhere'"),
        ({"steps": [{"follow": "sels"}]}, "Did you mean 'sells'"),
        ({"steps": [{"run": "import os"}]}, "Step 1"),
        ({"steps": [{"follow": "sells"}] * 9}, "at most 8"),
        ({"start": ["x" * 30_000]}, "limit"),
        ({"result": "commonest"}, "follow"),
        ({"result": "max", "by": "sells"}, "not numbers or dates"),
        (where("staff", ">", "many"), "neither"),
        (where("size", ">", "1"), "different units"),
        (where("sold", ">", "2020"), "two readings"),
    ],
)
def test_a_bad_query_is_refused_with_the_cause(shops, query, cause):
    with pytest.raises(QueryError, match=cause):
        asked(shops, **query)


@pytest.mark.parametrize(("limit", "value"), [("MOST_EDGES", 4), ("MOST_SECONDS", -1)])
def test_a_query_past_a_limit_gives_no_partial_answer(shops, monkeypatch, limit, value):
    monkeypatch.setattr(queries, limit, value)
    with pytest.raises(QueryError, match="Narrow it"):
        asked(shops, steps=[{"follow": "sells"}], result="count")


def random_nodes(rng, nested=False):
    """Return the `start` and `steps` of a query, the same in SQL, and its last step's edges."""
    start = [f"n{n}" for n in rng.sample(range(25), rng.choice([0, 1, 1, 2]))]
    named = f"({', '.join(map(repr, start))})"
    sql = "select h as n from e union select t from e"
    sql, steps = f"select n from ({sql}) where n in {named}" if start else sql, []
    for kind in ["follow", *rng.choices(["follow", "where", *["and", "not"] * (not nested)], k=2)]:
        if kind == "follow":
            relation, back, others = rng.choice("abc"), rng.random() < 0.5, rng.random() < 0.3
            near, far = ("t", "h") if back else ("h", "t")
            steps.append({"follow": "~" * back + relation, "others": others})
            sql = f"select {far} as n from e where r = '{relation}' and {near} in ({sql})"
            sql = reached = sql + f" and {far} not in {named}" * others
        elif kind == "where":
            comparison, value = rng.choice(["<", "<=", "=", "!=", ">=", ">"]), rng.randrange(12)
            steps.append({"where": "size", "is": comparison, "value": value})
            having = f"select h from e where r = 'size' and cast(t as int) {comparison} {value}"
            sql = f"select n from ({sql}) where n in ({having})"
        else:
            inner, inner_sql, _ = random_nodes(rng, nested=True)
            steps.append({kind: inner})
            sql = f"select n from ({sql}) where n {'not' * (kind == 'not')} in ({inner_sql})"
    return {"start": start, "steps": steps}, sql, reached


def test_random_queries_agree_with_sqlite():
    rng, answered = random.Random(0), 0
    rows = {(f"n{n % 25}", rng.choice("abc"), f"n{rng.randrange(25)}") for n in range(170)}
    rows |= {(f"n{rng.randrange(25)}", "size", str(rng.randrange(12))) for _ in range(35)}
    index, database = GraphIndex(Graph.from_triples(sorted(rows))), sqlite3.connect(":memory:")
    database.execute("create table e (h, r, t)")
    database.executemany("insert into e values (?, ?, ?)", rows)
    for _ in range(600):
        query, sql, reached = random_nodes(rng)
        result = rng.choice(["list", "count", "max", "min", "commonest"])
        rated = f"select h as n, cast(t as int) as v from e where r = 'size' and h in ({sql})"
        if result == "commonest":
            rated = f"select n, count(*) as v from ({reached}) where n in ({sql}) group by n"
        pick = "min" if result == "min" else "max"
        statement = {
            "list": f"select distinct n from ({sql})",
            "count": f"select count(distinct n) from ({sql})",
        }.get(
            result,
            f"with x as ({rated}) select distinct n from x where v = (select {pick}(v) from x)",
        )
        expected = sorted(str(value) for (value,) in database.execute(statement))
        assert asked(index, **query, result=result, by="size")[0] == expected, query
        answered += expected not in ([], ["0"])
    assert answered > 300


def valued(relation, *values):
    return GraphIndex(Graph.from_triples(zip("ABC", [relation] * 3, values, strict=False)))


@pytest.mark.parametrize(
    ("relation", "smaller", "larger"),
    [
        ("version", "1.9", "1.10"),
        ("pythonVersion", "3.9", "3.11"),
        ("has_version", "v1.2.9", "v1.2.10"),
        ("price", "1.10", "1.9"),
        ("v", "1.10", "1.25"),
        ("v", "0.125", "2"),
        ("v", "1.200", "3.400"),
        ("release", "9.12.1999", "1.10.2001"),
    ],
)
def test_versions_are_ordered_by_their_parts_and_decimals_by_value(relation, smaller, larger):
    index = valued(relation, smaller, larger)
    assert asked(index, result="max", by=relation)[0] == ["B"]
    assert asked(index, steps=[{"follow": relation}], result="max", by="name")[0] == [larger]
    assert asked(index, steps=[{"where": relation, "is": ">", "value": smaller}])[0] == ["B"]


def test_a_version_equals_no_other_that_is_the_same_decimal():
    step = {"where": "version", "is": "=", "value": "1.10"}
    assert asked(valued("version", "1.1", "1.10"), steps=[step])[0] == ["B"]


@pytest.mark.parametrize(
    ("values", "bound"),
    [
        (("1.10", "1.9"), "1.5"),
        (("1.200", "950"), "1000"),
        (("1.200 €", "950 €"), "100"),
        (("1.200", "3.400"), "2000"),
    ],
)
def test_a_point_with_two_readings_is_refused_where_they_differ(values, bound):
    with pytest.raises(QueryError, match=re.escape(f"{values[0]!r} may be")):
        asked(valued("v", *values), steps=[{"where": "v", "is": ">", "value": bound}])
