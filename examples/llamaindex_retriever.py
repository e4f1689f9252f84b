"""A LlamaIndex retriever: python llamaindex_retriever.py GRAPH QUESTION [EXP.toml]"""

import sys

from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode

import dynamictrf


class GraphRetriever(BaseRetriever):
    def __init__(self, graph, experiment=None, max_tokens=500):
        super().__init__()
        self.graph, self.experiment, self.max_tokens = graph, experiment, max_tokens

    def _retrieve(self, query_bundle):
        try:
            found = dynamictrf.context(
                self.graph, query_bundle.query_str, self.experiment, max_tokens=self.max_tokens
            )
        except dynamictrf.NoNodeError:
            return []
        return [NodeWithScore(node=TextNode(text=found.text), score=1.0)]


if __name__ == "__main__":
    file, question, experiment = [*sys.argv[1:], None][:3]
    for node in GraphRetriever(dynamictrf.open_graph(file), experiment).retrieve(question):
        print(node.get_content())
