"""`init`: where a new user starts."""

import json
import os
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Annotated, Literal

import typer

from dynamictrf.cli import own_flags
from dynamictrf.console import notice
from dynamictrf.errors import UserError, unknown

_GENERATED = """\
# The plans of `init --plan`. You can grow this one: only the new calls are bought.
{plans}
[probe]
{adaptive}questions = {{ per_task = {per_task}, nodes = [3, 30], seed = 0 }}
# ...or your own file: questions = {{ file = "q.jsonl" }}
trfs = ["dot", "neato", "circo", "fdp", "sfdp", "set", "list", "matrix"]
k = {k}
"""
_OWN = """\
[probe]
{adaptive}trfs = {trfs}   # the first two are pictures
k = {k}

[probe.questions]
{paths}{sample}
select = "learned"               # learn from your answers which edges of a large graph to show
max_edges = {max_edges}                   # ...at most so many,
context_tokens = {tokens}            # ...in at most so many tokens
# aliases = "aliases.csv"        # other names for nodes: each row has a node, then its aliases
{attributes}
"""
_ADAPTIVE = """\
plan = "adaptive"                # ask where a call can change a route; "full" asks everything
calls = {calls:<24} # at most; per_task or the file is the pool that it draws from
"""
_OWN_EVALUATION = "held_out = 0.3                   # this share is kept out of the probe"
_SAMPLE = 150  # of the generated questions, for the probe and for the evaluation
_PROBE_SAMPLE = f"\n{f'per_task = {_SAMPLE}':32} # go to the model; the selector learns from all"
_OWN_EVALUATION_K = 2  # A file has no more questions to give, so each is asked again.
_NO_ATTRIBUTES = '# attributes = ["owner"]         # the node attributes to show'
_NO_BASE_URL = '# base_url = "http://127.0.0.1:8000/v1"'


def init(
    file: Annotated[Path, typer.Argument()] = Path("experiment.toml"),
    plan: Annotated[
        Literal["starter", "small", "thrifty", "paper"] | None,
        typer.Option(help="The size of the probe. Default: starter, which needs no cap."),
    ] = None,
    paper: Annotated[bool, typer.Option("--paper", help="The same as --plan paper.")] = False,
    questions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own questions, with their answers.")
    ] = None,
    graph: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Their graph. Alone, it has questions generated from it."
        ),
    ] = None,
    attribute: own_flags.Attributes = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The model's name.")] = None,
    provider: Annotated[str, typer.Option(metavar="NAME", help="Such as local.")] = "openai",
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="Your own server.")] = None,
) -> None:
    """Write a commented experiment file."""
    from dynamictrf.settings.experiment import name_of_file
    from dynamictrf.settings.providers import PROVIDERS
    from dynamictrf.settings.questions import FIRST_PLANS, PLANS

    if file.resolve().exists():  # Resolved, since `new/../name` exists only once `new` does.
        raise UserError(f"{file} exists already. Name another file, or remove it first.")
    if provider not in PROVIDERS:
        raise UserError(unknown("--provider", provider, PROVIDERS))
    if attribute and not (questions or graph):
        raise UserError("--attribute is for your own graph. Add --graph FILE or --questions FILE.")
    if paper and plan not in (None, "paper"):
        raise UserError(f"--paper and --plan {plan} name two plans. Give one of them.")
    # Own questions are usually few, and all worth asking.
    plan = "paper" if paper else plan or ("small" if questions or graph else "starter")
    plans = FIRST_PLANS | PLANS
    chosen = plans[plan]
    offered = "\n".join(
        f"#   {name + ':':9}{p.kind}, per_task = {p.per_task}, k = {p.k}, {p.calls():,} calls. "
        + p.note
        for name, p in plans.items()
    )
    adaptive = _ADAPTIVE.format(calls=chosen.most_calls) if chosen.most_calls else ""
    probe = _GENERATED.format(
        plans=offered, adaptive=adaptive, per_task=chosen.per_task, k=chosen.k
    )
    evaluation = f"questions = {{ per_task = {chosen.evaluation_per_task} }}"
    evaluation = f"{evaluation:32} # `estimate` says how small a gap so many can detect"
    evaluation_k = chosen.evaluation_k
    is_sampled = not questions and plan == "small"
    if questions := questions or (_generate_questions(file, graph) if graph else None):
        k = chosen.k if plan == "paper" else 1
        probe = _own_probe(file, questions, graph, attribute, k, adaptive, is_sampled=is_sampled)
        evaluation = _OWN_EVALUATION
        if is_sampled:
            evaluation += f"\nquestions = {{ per_task = {_SAMPLE} }}"
        else:
            evaluation_k = max(evaluation_k, _OWN_EVALUATION_K)
    structured = questions and not base_url  # Nothing says that your own server takes a schema.
    sampled = "temperature" in PROVIDERS[provider].settings
    template = Template((files("dynamictrf.cli") / "init.toml").read_text(encoding="utf-8"))
    text = template.substitute(
        name=f"{_toml(name_of_file(file)):25}",
        provider=f"{_toml(provider):21}",
        model=f"{_toml(model or 'your-model'):25}",
        base_url=f"base_url = {_toml(base_url)}" if base_url else _NO_BASE_URL,
        temperature=f"{'temperature = 0.7' if sampled else '# temperature = 0.7':32}",
        structured=f"{'structured = true' if structured else '# structured = true':32}",
        probe=probe,
        evaluation=evaluation,
        evaluation_k=evaluation_k,
        kind="encoder" if plan == "paper" else "auto",
        alpha=f"{'alpha = 0.5' if plan == 'paper' else '# alpha = 0.5':32}",
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
    first = "Next, run" if model else "Name your model in it, then run"
    notice(f"Wrote {file}. {first}: dynamictrf estimate {file}")


def _generate_questions(file: Path, graph: Path) -> Path:
    """Write questions about a graph beside an experiment file, and return their file."""
    from dynamictrf.generating.files import write_from_graph
    from dynamictrf.readers.graphs import ReadOptions

    out = file.with_name(f"{file.stem}-questions.jsonl")
    if out.resolve().exists():
        raise UserError(f"{out} exists already. Add --questions {out}, or remove it first.")
    try:
        write_from_graph(graph, out, ReadOptions())
    except UserError as error:
        if " --" not in str(error):
            raise
        raise UserError(
            f"{error}\nGive that flag to `dynamictrf questions graph`, and its output to "
            "--questions. The experiment then needs the flag too, under `read`."
        ) from None
    return out


def _own_probe(
    file: Path,
    questions: Path,
    graph: Path | None,
    attributes: list[str] | None,
    k: int,
    adaptive: str,
    *,
    is_sampled: bool,
) -> str:
    from dynamictrf.graph.bounds import CONTEXT_TOKENS, MAX_EDGES
    from dynamictrf.readers.question_files import has_own_questions
    from dynamictrf.settings.questions import OWN_TRFS

    def line(key: str, path: Path) -> str:
        if not (path.is_file() or (key == "graph" and path.is_dir())):
            raise UserError(f"{path} does not exist.")
        return f"{key} = {_toml(os.path.relpath(path.resolve(), file.resolve().parent))}"

    paths = [line("file", questions), *([line("graph", graph)] if graph else [])]
    if not has_own_questions(questions):
        raise UserError(
            f"{questions} has no row with a `question` of your own. For built-in tasks, leave out "
            '--questions, and write under [probe]: questions = { file = "..." }'
        )
    return _OWN.format(
        adaptive=adaptive,
        trfs=_toml(OWN_TRFS),
        k=k,
        paths="\n".join(paths),
        sample=_PROBE_SAMPLE if is_sampled else "",
        tokens=CONTEXT_TOKENS,
        max_edges=MAX_EDGES,
        attributes=f"attributes = {_toml(attributes)}" if attributes else _NO_ATTRIBUTES,
    )


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
