"""Writes services.csv and questions.csv: a made-up service map, and questions with answers."""

import csv
import random
from pathlib import Path

SERVICES = """Accounts Alerts Archive Audit Auth Basket Billing Booking Calendar Catalog Chat
Checkout Coupons Delivery Export Feed Forecast Fraud Gateway Images Import Inventory Invoices Ledger
Loyalty Mailer Maps Metrics Orders Payouts Pricing Profiles Quotes Ratings Receipts Refunds Reports
Returns Reviews Routing Scheduler Search Sessions Shipping Taxes Tracking Uploads Wallet"""
TEAMS = "Payments Platform Growth Logistics Mobile Security Insights Support Content Partners"
DATABASES = "Postgres MySQL Redis MongoDB Cassandra SQLite DynamoDB Elasticsearch Oracle Neo4j"


def main() -> None:
    rng = random.Random(0)
    services = SERVICES.split()
    rng.shuffle(services)
    owner = {service: rng.choice(TEAMS.split()) for service in services}
    database = {service: rng.choice(DATABASES.split()) for service in services}
    # Each service but the first has one caller.
    caller = {s: rng.choice(services[max(0, n - 6) : n]) for n, s in enumerate(services) if n}

    triples, questions = [], []
    for service in sorted(services):
        called = sorted(other for other in caller if caller[other] == service)
        triples += [
            (service, "owned by", owner[service]),
            (service, "stores data in", database[service]),
        ]
        triples += [(service, "calls", other) for other in called]
        asked = [
            ("owners", "Which team is {} owned by?", owner[service], 1),
            ("owners", "Who owns {}?", owner[service], 1),
            ("databases", "What does {} store its data in?", database[service], 1),
            ("databases", "Which database does {} use?", database[service], 1),
        ]
        if called:
            asked.append(("calls", "Which services does {} call?", "; ".join(called), 1))
        if service in caller:
            above = caller[service]
            asked.append(("calls", "Which service calls {}?", above, 1))
            asked.append(("two hops", "Who owns the service that calls {}?", owner[above], 2))
        questions += [(task, text.format(service), *rest) for task, text, *rest in asked]

    for name, rows in (
        ("services.csv", [("head", "relation", "tail"), *triples]),
        ("questions.csv", [("task", "question", "answer", "hops"), *questions]),
    ):
        with (Path(__file__).parent / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main()
