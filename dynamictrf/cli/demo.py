"""`demo`: the whole DAG on a small local model."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from dynamictrf.cli.stages import run
from dynamictrf.console import notice

_SERVICES = """
Accounts Alerts Archive Auctions Audit Backups Badges Baskets Billing Bookings Calendar Carts
Catalog Chat Checkout Comments Contacts Coupons Delivery Drafts Exports Feeds Forms Fraud Gifts
Images Inbox Invoices Ledger Login Loyalty Mail Maps Meetings News Notes Offers Orders Parcels
Payroll Photos Polls Pricing Profiles Quotes Ratings Receipts Refunds Reports Returns Reviews
Search Shipping Stock Surveys Taxes Tickets Uploads Videos Wallet
"""
_TEAMS = "Alpha Bravo Delta Echo Kilo Lima Oscar Tango"
_LEADS = "Amara Boris Chloe Dmitri Elena Farid Greta Hugo"
_CITIES = "Dublin London Milan Oslo Paris Seoul Sydney Tokyo"
# So small a model does better without the answer tags.
_WORDING = '[own]\nanswer_format = "Answer with one name."\n'

_CAVEATS = {
    False: "These are real replies from a model of 256 million parameters, to questions about a\n"
    "made-up service map. Another model will rank the TRFs differently.",
    True: "These are real replies from a model of 256 million parameters, cut off at 16 tokens,\n"
    "on one question a task. So small a model answers the paper's tasks near chance. The\n"
    "table shows that every stage works, and not which TRF or router is better.",
}


def demo(
    store: Annotated[Path, typer.Option(help="Where to keep its replies.")] = Path("demo-store"),
    paper: Annotated[
        bool, typer.Option("--paper", help="Run the paper's tasks, TRFs and router instead.")
    ] = False,
) -> None:
    """Run the whole DAG on a small local model. No key or server is needed."""
    from dynamictrf.errors import require_extra
    from dynamictrf.settings import load_experiment

    require_extra("torch", "The demo")
    file = write_demo(store, paper=paper)
    run(file)
    # An older release's demo.toml is the paper's, and stays as it is.
    caveat = _CAVEATS[load_experiment(file).probe.questions.file is None]
    notice(
        f"\n{caveat}\n\nSee its answers:    dynamictrf export {file} answers answers.csv\n"
        "Try your own model: dynamictrf init"
    )


def write_demo(folder: Path, *, paper: bool) -> Path:
    """Return the experiment file. Files that are there already stay."""
    name = "demo-paper.toml" if paper else "demo.toml"
    texts = {name: (files("dynamictrf.cli") / name).read_text(encoding="utf-8")}
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in (texts if paper else texts | _service_map()).items():
        if not (folder / file).exists():
            (folder / file).write_text(text, encoding="utf-8")
    return folder / name


def _service_map() -> dict[str, str]:
    """Make up a graph of 188 edges, and questions that take one step or two."""
    from dynamictrf.problems.seeded import SeededRandom

    rng, services = SeededRandom(demo=0), _SERVICES.split()
    leads = dict(zip(_TEAMS.split(), _LEADS.split(), strict=True))
    graph = ["head,relation,tail", *(f"{team},led by,{lead}" for team, lead in leads.items())]
    questions = ["task,question,answer"]
    for service in services:
        called = rng.choice([other for other in services if other != service])
        team, city = rng.choice(list(leads)), rng.choice(_CITIES.split())
        facts = {"calls": called, "owned by": team, "runs in": city}
        graph += [f"{service},{relation},{tail}" for relation, tail in facts.items()]
        asked = {
            f"Who owns {service}?": team,
            f"Where does {service} run?": city,
            f"Who leads the team that owns {service}?": leads[team],
        }
        questions += [f"look-up,{question},{answer}" for question, answer in asked.items()]
    return {
        "services.csv": "\n".join(graph) + "\n",
        "questions.csv": "\n".join(questions) + "\n",
        "wording.toml": _WORDING,
    }
