import asyncio
import io
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from itertools import combinations

import psutil
import pytest
from PIL import Image, ImageChops, ImageDraw, ImageFont

from dynamictrf.trfs.names import Style
from dynamictrf.trfs.pictures.drawing import Drawer, DrawError, draw
from dynamictrf.trfs.pictures.fonts import font_folder
from dynamictrf.trfs.pictures.rendering import lay_out, to_png
from dynamictrf.trfs.pictures.source import Picture, named_picture


def complete(nodes, layout):
    names = [str(node) for node in range(nodes)]
    return named_picture(names, combinations(range(nodes), 2), Style(layout), directed=False)


SMALL = complete(3, "dot")
# It takes milliseconds, even in a new worker, where version 2 would first import matplotlib.
QUICK = replace(complete(4, "dot"), version=1)
ENDLESS = complete(90, "circo")  # minutes, with or without curves


_earlier = set()


@pytest.fixture(autouse=True)
def _besides_earlier_workers():
    """The client that earlier tests' asks share keeps its worker for a minute."""
    _earlier.update(workers())


def workers(parent=None):
    children = psutil.Process(parent).children()
    return [
        child
        for child in children
        if child.status() != "zombie" and "draw_worker" in str(child.cmdline())
        if child not in _earlier
    ]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def busy_worker(parent=None):
    """A worker that is past its start-up, and so inside a layout."""
    return wait_for(lambda: [each for each in workers(parent) if each.cpu_times().user > 0.6])[0]


def is_png(data):
    return Image.open(io.BytesIO(data)).format == "PNG"


def ink(image):
    dark = image.convert("L").point(lambda grey: 255 * (grey < 128))
    return dark.crop(dark.getbbox()).resize((48, 32))


def test_labels_are_real_glyphs_whatever_fonts_the_machine_has(tmp_path, monkeypatch, capfd):
    (tmp_path / "fonts.conf").write_text("<fontconfig/>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    source = (
        SMALL.source.split("\n0 ")[0] + '\n0 [label="47" shape=plain fixedsize=false style=""] }'
    )
    drawn = ink(Image.open(io.BytesIO(draw(Picture(source, "sfdp")))))

    def difference(text):
        page = Image.new("L", (120, 80), 255)
        ImageDraw.Draw(page).text(
            (5, 5), text, 0, ImageFont.truetype(font_folder() / "DejaVuSans.ttf", 56)
        )
        return sum(ImageChops.difference(drawn, ink(page)).tobytes()) / (48 * 32 * 255)

    assert difference("47") < 0.15 < difference("00")
    assert capfd.readouterr() == ("", "")
    assert not workers()


def test_a_pool_starts_lazily_reuses_its_processes_and_replaces_a_dead_one():
    async def run():
        drawer = Drawer(workers=2)
        assert not workers()
        pngs = await asyncio.gather(*(drawer.draw(complete(n, "dot")) for n in range(2, 8)))
        assert len(set(pngs)) == 6
        assert len(workers()) == 2
        for worker in workers():
            worker.kill()
        assert await drawer.draw(SMALL) == pngs[1]
        await drawer.close()
        assert not workers()

    asyncio.run(run())


def test_an_endless_layout_is_stopped_and_the_pool_goes_on():
    async def run():
        drawer = Drawer(workers=1, timeout_s=1.5)
        with pytest.raises(
            DrawError, match=r"circo, even with straight edges: it took over 1\.5 s"
        ):
            await drawer.draw(ENDLESS)
        assert not workers()
        assert is_png(await drawer.draw(QUICK))
        await drawer.close()

    asyncio.run(run())


def test_a_picture_too_slow_to_route_is_drawn_with_straight_edges():
    async def run():
        drawer = Drawer(workers=1, timeout_s=2)
        routed = await drawer.draw(QUICK)
        workers()[0].suspend()  # So the next attempt passes its limit on any machine.
        drawn = await drawer.draw(QUICK)
        await drawer.close()
        return routed, drawn

    routed, drawn = asyncio.run(run())
    assert routed != drawn == to_png(lay_out(QUICK.source, QUICK.engine, straight=True))


@pytest.mark.parametrize(("version", "nodes"), [(1, 20), (2, 70)])
def test_straight_edges_are_not_routed_round_the_nodes_of_a_crowded_picture(version, nodes):
    """Routing the 2,400 edges of the second would take half a minute."""
    graph = lay_out(complete(nodes, "twopi").source, "twopi", straight=True, version=version)
    assert graph.graph_attr["splines"] == "line" and all(e.attr["pos"] for e in graph.edges())


def test_cancelling_ends_the_layout_and_the_next_picture_is_the_right_one():
    async def run():
        drawer = Drawer(workers=1)
        expected = await drawer.draw(SMALL)
        endless = asyncio.create_task(drawer.draw(ENDLESS))
        worker = await asyncio.to_thread(busy_worker)
        endless.cancel()
        assert await drawer.draw(SMALL) == expected
        assert not worker.is_running()
        await drawer.close()

    asyncio.run(run())


def test_bad_source_is_an_error_with_its_cause():
    with pytest.raises(DrawError, match="Invalid Input"):
        draw(Picture("graph {", "dot"))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it ends at its time limit")
def test_a_worker_dies_with_its_parent_in_the_middle_of_a_layout():
    script = (
        "import sys; from dynamictrf.trfs.pictures.drawing import Picture, draw;"
        "draw(Picture(sys.stdin.read(), 'circo'), timeout_s=300)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as parent:
        parent.stdin.write(ENDLESS.source.encode())
        parent.stdin.close()
        worker = busy_worker(parent.pid)
        assert os.getsid(worker.pid) != os.getsid(parent.pid)
        parent.send_signal(signal.SIGKILL)

    def ended():
        try:
            return worker.status() == "zombie"
        except psutil.NoSuchProcess:
            return True

    wait_for(ended)
