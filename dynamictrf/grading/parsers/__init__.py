"""One parser for each type of answer. None of them is given the known answer."""
