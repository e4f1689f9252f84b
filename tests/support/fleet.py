"""A made-up fleet, with questions of one to three steps."""

from dynamictrf.graph.selection.labels import Example

# The questions share no word with the relations, so only examples can teach them.
FLEET = [
    row
    for n in range(60)
    for row in (
        (f"Ship {n}", "p1", f"Yard {n % 12}"),
        (f"Ship {n}", "p2", f"Line {n % 5}"),
        (f"Ship {n}", "p3", f"Port {n % 7}"),
        (f"Ship {n}", "insured_by", f"Mutual {n % 3}"),
    )
]


def fleet_examples(ships):
    for n in ships:
        sisters = [m for m in range(60) if m % 12 == n % 12 and m != n]
        yield Example(f"Who built Ship {n}?", (f"Yard {n % 12}",))
        yield Example(f"Which are the sisters of Ship {n}?", tuple(f"Ship {m}" for m in sisters))
        ports = tuple({f"Port {m % 7}" for m in sisters})
        yield Example(f"Where are the sisters of Ship {n} based?", ports)
