"""A LangChain retriever: python langchain_retriever.py GRAPH QUESTION [EXP.toml]"""

import sys

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

import dynamictrf


class GraphRetriever(BaseRetriever):
    graph: dynamictrf.OpenGraph
    experiment: str | None = None
    max_tokens: int = 500

    def _get_relevant_documents(self, query, *, run_manager):
        try:
            found = dynamictrf.context(
                self.graph, query, self.experiment, max_tokens=self.max_tokens
            )
        except dynamictrf.NoNodeError:
            return []
        return [Document(found.text, metadata={"about": found.about, "complete": found.complete})]


if __name__ == "__main__":
    file, question, experiment = [*sys.argv[1:], None][:3]
    retriever = GraphRetriever(graph=dynamictrf.open_graph(file), experiment=experiment)
    for document in retriever.invoke(question):
        print(document.page_content)
