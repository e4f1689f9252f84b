import json

from dynamictrf import context

ALIEN = "Who directed Alien?"


def test_the_command_prints_the_text_or_every_field(cli, films):
    found, ran = context(films, ALIEN, max_tokens=99), cli("context", films, ALIEN)
    assert (ran.status, ran.out) == (0, f"{found.text}\n") and "1 edge" in ran.err
    fields = json.loads(cli("context", films, ALIEN, "--max-tokens", 99, "--json").out)
    assert fields == json.loads(json.dumps(vars(found)))
    assert " ".join(fields) == "text tokens trf about triples complete answer notes"


def test_each_question_of_a_file_gets_a_line_and_a_bad_one_its_error(cli, films, tmp_path):
    file = tmp_path / "q.csv"
    file.write_text(f"question,about\n{ALIEN},\nXyzzy?,\nWho made it?,Film 7\n")
    ran = cli("context", films, "--questions", file)
    first, bad, last = map(json.loads, ran.out.splitlines())
    assert (first["question"], first["about"], last["about"]) == (ALIEN, ["Alien"], ["Film 7"])
    assert "names no node" in bad["error"] and ran.status == 2 and "1 of 3" in ran.err


def test_bad_input_gets_its_cause(cli, films):
    for arguments, cause in [
        ((films,), "empty"),
        ((films, ALIEN, "--max-tokens", 4), "too small for one edge"),
        ((films, ALIEN, "--questions", films), "Leave one out"),
        ((films, ALIEN, "--experiment", films.with_name("gone.toml")), "gone.toml"),
        ((films.with_name("gone.tsv"), ALIEN), "No such file"),
    ]:
        ran = cli("context", *arguments)
        assert (ran.status, ran.out) == (2, "") and cause in ran.err
