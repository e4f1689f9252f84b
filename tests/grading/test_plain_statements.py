"""Prose without tags is read only where it plainly states one answer.

The replies and their readings are model-labelled.
"""

import pytest

from dynamictrf.grading import grade, read_answer
from dynamictrf.question import KnownAnswer, Question, SmallGraph, TaskInputs
from tests.support.replies import LINKED, asked, cases

FACTS = (
    "Mira Voss|directed|Night Ferry; Mira Voss|born in|Ghent; Mira Voss|born on|1971-05-02; "
    "Tom Reed|starred in|Night Ferry; Ann Pike|starred in|Night Ferry; Tom Reed|born in|Cork; "
    "Night Ferry|budget|€4 million; Ann Pike|mother|Eve Pike"
)
DIRECTOR = asked("Who directed Night Ferry?", "Mira Voss", FACTS)
BIRTHPLACE = asked("Where was the maker of Night Ferry born?", "Ghent", FACTS)
BIRTHDAY = asked("When was Mira Voss born?", "1971-05-02", FACTS)
CAST = asked("Who starred in Night Ferry?", "Tom Reed|Ann Pike", FACTS)
BUDGET = asked("What was the original budget of Night Ferry?", "€4 million", FACTS)
MOTHER = asked("Who is Ann Pike's mother?", "Eve Pike", FACTS)
ACTORS = asked("How many actors starred in Night Ferry?", "2", FACTS)
ELDER = asked("Who is older, Tom Reed or Ann Pike?", "Tom Reed", FACTS)
WHETHER = asked("Did Mira Voss direct Night Ferry?", "yes", FACTS)
EDGES = Question("edge_count", SmallGraph(3, ((0, 1), (1, 2))), known=KnownAnswer.of("2"))
DEGREE = Question("node_degree", EDGES.graph, TaskInputs(source=1), KnownAnswer.of("2"))
TREE = Question("spanning_tree", SmallGraph(3, ((0, 1, 4), (1, 2, 5))))
NEIGHBOURS = Question("neighbors", EDGES.graph, TaskInputs(source=1))
COVER = Question("vertex_cover", EDGES.graph, known=KnownAnswer.of("1"))


@cases(
    (DIRECTOR, "Night Ferry was directed by Mira Voss."),
    (DIRECTOR, "The director of Night Ferry is Mira Voss."),
    (DIRECTOR, "Mira Voss is the person who directed Night Ferry."),
    (DIRECTOR, "Mira Voss directed the film Night Ferry."),
    (DIRECTOR, "Mira Voss made Night Ferry."),
    (DIRECTOR, "Mira Voss directed it."),
    (DIRECTOR, "Looking at the triples provided, it is clear that Mira Voss directed Night Ferry."),
    (DIRECTOR, "Mira Voss directed Night Ferry. She is a Belgian film maker, born in Ghent."),
    (DIRECTOR, "Mira Voss directed Night Ferry, according to the graph."),
    (DIRECTOR, "The graph has the triple (Mira Voss, directed, Night Ferry).\n\n**Mira Voss**"),
    (DIRECTOR, "The answer is Mira Voss, as the first line of the graph shows."),
    (BIRTHPLACE, "Mira Voss directed Night Ferry, and she was born in Ghent."),
    (BIRTHPLACE, "The maker of Night Ferry is Mira Voss. Mira Voss was born in Ghent."),
    (BIRTHPLACE, "The maker of Night Ferry, Mira Voss, was born in Ghent, Belgium."),
    (BIRTHPLACE, "She was born in Ghent."),
    (BIRTHDAY, "Mira Voss was born on May 2, 1971, in Ghent."),
    (BIRTHDAY, "Mira Voss's date of birth is 2 May 1971."),
    (CAST, "Tom Reed and Ann Pike both starred in Night Ferry."),
    (CAST, "The following actors starred in Night Ferry:\n\n1. Tom Reed\n2. Ann Pike"),
    (BUDGET, "The budget of Night Ferry was €4 million."),
    (MOTHER, "Eve Pike is the mother of Ann Pike."),
    (MOTHER, "Her mother is Eve Pike."),
    (ACTORS, "Night Ferry has a cast of two."),
    (ACTORS, "There are two."),
    (ACTORS, "Night Ferry has 2 actors: Tom Reed and Ann Pike."),
    (ACTORS, "Based on the graph, **2** actors starred in Night Ferry (Tom Reed and Ann Pike)."),
    (ACTORS, "Two actors, Tom Reed and Ann Pike, starred in Night Ferry."),
    (BIRTHDAY, "According to the graph, Mira Voss was born on **May 2, 1971**."),
    (BUDGET, "Night Ferry cost €4 million."),
    (DIRECTOR, "The graph shows that Mira Voss directed Night Ferry."),
    (DIRECTOR, "The person who directed Night Ferry is **Mira Voss**."),
    (CAST, "The actors who starred in Night Ferry are:\n- **Tom Reed**\n- **Ann Pike**"),
    (BIRTHPLACE, "1. Mira Voss directed Night Ferry.\n2. She was born in Ghent.\n\nAnswer: Ghent"),
    (DIRECTOR, "1. Tom Reed\n2. Mira Voss\n\nSo Mira Voss."),
    (COVER, "The minimum vertex cover is {1}."),
    (ACTORS, "Two: Tom Reed and Ann Pike."),
    (EDGES, "The graph has 2 edges. One joins 0 and 1. The other joins 1 and 2. That is all."),
    (DEGREE, "The degree of node 1 is 2."),
    (NEIGHBOURS, "Node 1 shares an edge with nodes 0 and 2."),
    (TREE, "The tree is:\nbetween 0 and 1, weight 4\nbetween 1 and 2, weight 5"),
    (WHETHER, "According to the graph, Mira Voss directed Night Ferry."),
    (BUDGET, "Night Ferry was priced at €4 million."),
    (BIRTHPLACE, "The maker of Night Ferry was born in the City of Ghent."),
    (DIRECTOR, "Answer: Mira Voss\nShe is the one who directed Night Ferry."),
)
def test_a_plain_statement_is_read(question, reply):
    assert grade(question, reply).outcome == "right"


@cases(
    (DIRECTOR, "Night Ferry belongs with films shot near Ghent."),
    (DIRECTOR, "The maker of Night Ferry was born in Ghent."),
    (DIRECTOR, "Night Ferry directed Tom Reed."),
    (DIRECTOR, "The answer is: each line links a subject such as Tom Reed to some object."),
    (DIRECTOR, "(Tom Reed, starred in, Night Ferry)\n(Mira Voss, directed, Night Ferry)"),
    (BIRTHPLACE, "The maker of Night Ferry is Mira Voss."),
    (MOTHER, "Ann Pike is the mother of Eve Pike."),
    (CAST, "Tom Reed starred in Night Ferry. Ann Pike shares top billing there."),
    (CAST, "Night Ferry starred extras and Tom Reed."),
    (ACTORS, "The graph has 9 lines."),
    (ACTORS, "Cork has 3 actors."),
    (ACTORS, "Night Ferry takes up 5 whole rows of this long table."),
    (BIRTHDAY, "Eve Pike was born on 3 June 1950."),
    (BIRTHDAY, "A name: 100\nA number: 3\nA yes or no: No"),
    (MOTHER, "Ann Pike's mother is <name> Pike."),
    (MOTHER, "Ann Pike is Ann Pike. Ann Pike lives in Cork."),
    (DIRECTOR, "To see who directed Night Ferry, we can use Tom Reed."),
    (COVER, "The minimum vertex cover is 1."),
    (EDGES, "The graph has 2 edges. There are 3 edges. Each is a pair. Pairs are unordered."),
    # The reading would not account for the whole statement.
    (DIRECTOR, "Night Ferry was directed by Mira Voss fans."),
    (DIRECTOR, "Night Ferry was directed near Ghent."),
    (BUDGET, "The original budget of Night Ferry was more than €4 million."),
    (BIRTHDAY, "Mira Voss was born on the 2nd of May in 1971."),
    (CAST, "Night Ferry starred Tom Reed, as well as extras."),
    (CAST, "These starred in Night Ferry:\n1. Tom Reed\n2. some of the crew\n3. Ann Pike"),
    (DIRECTOR, "The object is Mira Voss."),
    (DIRECTOR, "(Mira Voss, Directed, Night Ferry)"),
    (ELDER, "Tom Reed is younger than Ann Pike."),
    # There are two readings.
    (DIRECTOR, "A: Night Ferry\n\nThe director of Night Ferry is a person."),
    (DIRECTOR, "Night Ferry (Mira Voss)"),
    (DIRECTOR, "Answer: Tom Reed\n\nMira Voss directed Night Ferry."),
    (DIRECTOR, "Tom Reed\n\nMira Voss directed Night Ferry."),
    (EDGES, "Answer: 3\n\nThe graph has 2 edges."),
    (ACTORS, "Answer: 3\n\n2 actors starred in Night Ferry."),
    (WHETHER, "Yes, Mira Voss did not direct Night Ferry."),
    # It is no name, or is about something else.
    (DIRECTOR, "No answer is needed."),
    (DIRECTOR, "The answer is simple."),
    (DIRECTOR, "Sorry."),
    (EDGES, "Node 1 has 2 edges."),
    (DEGREE, "The degree of node 0 is 1."),
    (DEGREE, "The graph has 2 edges."),
    (NEIGHBOURS, "Node 0 is connected to node 1."),
)
def test_anything_less_plain_is_unread(question, reply):
    assert grade(question, reply).outcome == "unreadable"


@pytest.mark.parametrize(
    ("question", "reply", "parsed"),
    [
        (DIRECTOR, "Mira Voss directed Night Ferry. She was born in Ghent. Her", ["Mira Voss"]),
        (CAST, "Tom Reed starred in Night Ferry. Ann Pike starred in Night Ferry. Eve", None),
        (CAST, "Night Ferry starred Tom Reed, Ann Pike, Eve", None),
        (EDGES, "The graph has 2 edges. They meet at node 1. One of", 2),
        (EDGES, "The graph has 3 edges. We need to count them one by one. The first", None),
        (LINKED, "Yes, they are connected. We need to pass node 1. From there", "yes"),
        (LINKED, "Yes. Node 0 has one edge. So no, they are apart. Node", None),
    ],
)
def test_the_opening_of_a_cut_off_reply_counts_if_the_rest_agrees(question, reply, parsed):
    assert read_answer(question, reply, finish="length") == parsed


@cases(
    (BIRTHPLACE, "The maker of Night Ferry was born in New York City.", ["New York City"]),
    (DIRECTOR, "Night Ferry was directed by Friends of Tom Reed.", ["Friends of Tom Reed"]),
    (DIRECTOR, "Night Ferry was directed by the City of New York.", ["City of New York"]),
)
def test_a_name_that_the_graph_lacks_is_read_whole(question, reply, parsed):
    assert read_answer(question, reply) == parsed


def test_a_plain_word_that_the_graph_lacks_counts_only_where_it_is_the_known_answer():
    genre = asked("What is the genre of Night Ferry?", "noir", FACTS)
    right, other = grade(genre, "The answer is noir."), grade(genre, "The answer is below.")
    assert (right.outcome, other.outcome) == ("right", "unreadable")
    assert right.parsed is other.parsed is None
