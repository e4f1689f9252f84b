import pytest

from dynamictrf.formats.graphs import ReadOptions, read_graph


@pytest.fixture
def read(tmp_path):
    """Save text or bytes under a name, and read that file."""

    def save_and_read(content, name="graph.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_graph(path, ReadOptions(**options))

    return save_and_read
