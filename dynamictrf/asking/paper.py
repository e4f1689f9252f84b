"""The TRFs that `ask` tries, in order, until a router has been trained."""

GPT, GEMINI = "GPT-4o", "Gemini 2.5 Pro"
DEFAULT_TRFS = ("list", "set", "matrix")

# Table 2 of the DynamicTRF paper: the TRFs that each model preferred most often, by task.
PREFERRED = {
    "connectivity": {GPT: ("fdp", "neato", "sfdp"), GEMINI: ("neato", "fdp", "sfdp")},
    "cycle": {GPT: ("sfdp", "fdp", "dot"), GEMINI: ("neato", "sfdp", "dot")},
    "topological_sort": {GPT: ("set", "list", "dot"), GEMINI: ("set", "list", "matrix")},
    "shortest_path": {GPT: ("set", "neato", "list"), GEMINI: ("list", "matrix", "set")},
    "max_flow": {GPT: ("list", "set", "matrix"), GEMINI: ("matrix", "list", "set")},
    "matching": {GPT: ("dot", "circo", "neato"), GEMINI: ("fdp", "sfdp", "neato")},
    "hamilton_path": {GPT: ("list", "set", "circo"), GEMINI: ("list", "set", "matrix")},
}
