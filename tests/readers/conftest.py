import pytest

from dynamictrf.readers.graphs import ReadOptions, merge, read_listing


@pytest.fixture
def read(tmp_path):
    """Save text or bytes under a name, and read that file."""

    def save_and_read(content, name="graph.csv", *, weighted=True, in_order=False, **flags):
        path = tmp_path / name
        path.unlink(missing_ok=True)  # ext4 waits for the disk when a file is overwritten.
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        options = ReadOptions(**flags)
        return merge(read_listing(path, options), options, weighted=weighted, in_order=in_order)

    return save_and_read
