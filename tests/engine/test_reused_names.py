"""The cap holds when a new experiment takes the name that a renamed file had."""

from dynamictrf import ask_many


def test_a_renamed_file_keeps_its_cap_when_init_reuses_its_name(provider, cli, tmp_path):
    def init(model):
        cli("init", file := tmp_path / "acme.toml", "--model", model, "--base-url", url)
        file.write_text(file.read_text().replace("# max_calls = 40000", "max_calls = 3"))
        return file

    url, rows = f"{provider.url}/v1", [(f"n{n}", "next", f"n{n + 1}") for n in range(6)]
    questions = [f"Is there a path from n0 to n{n}?" for n in range(1, 7)]
    ask_many(rows, questions, first := init("m1"))
    renamed = first.rename(tmp_path / "acme-old.toml")
    init("m2")
    ask_many(rows, questions, renamed)

    assert len(provider.calls) == 3
