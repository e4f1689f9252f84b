import io

import numpy as np
import pytest
from PIL import Image

from dynamictrf.evaluation.page import render_page
from dynamictrf.evaluation.report import Exchange, SentCall, build_report
from dynamictrf.stages.evaluations import report_folder
from tests.support.browser import open_page
from tests.support.evidence import answers, evidence, questions, route

MARKUP = (
    "</pre></details><script>document.title = 'ran'</script><img src=x onerror=\"alert(1)\">"
    "<style>body { display: none }</style> {{ 7 * 7 }} &amp; <answer>yes</answer>"
)


def test_the_page_stays_under_10_mb_however_large_the_replies_and_pictures():
    asked = [q for task in ("connectivity", "cycle", "max_flow") for q in questions(task, 2)]
    routes = [route(f"{kind} router", asked, "set") for kind in ("lookup", "outcome")]
    report = build_report(evidence({"s": asked}, answers(asked, {"set": (0.5, 9)}, 1), routes))
    noise = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(256, size=(700, 700, 3), dtype="uint8")).save(
        noise, "BMP"
    )
    huge = SentCall("<" * 10**6, "&" * 10**6 + "the end", noise.getvalue())
    exchanges = [Exchange("set", [huge], False, "wrong", 9, "length")] * 5

    page = render_page(report, {question.id: exchanges for question in asked})

    assert len(page) < 10_000_000
    assert 0 < page.count(b'class="sample"') < len(report.picks)
    assert b"To keep this file small" in page
    assert b"characters left out" in page and b"the end</pre>" in page


@pytest.mark.slow
def test_in_a_browser_the_page_works_offline_and_shows_markup_as_text(lab):
    lab.provider.responder = lambda call: MARKUP
    sets = [{"name": f"<i>set</i> ${n}$", "per_task": 1, "seed": n} for n in (1, 2)]
    ws = lab.trained(model={"name": "<u>acme</u>"}, questions=sets, baselines=["gita", "graphdpr"])
    report = lab.evaluate(ws)
    address = (report_folder(ws).local / "report.html").as_uri()

    with open_page(420, 800, offline=True) as page:
        requested, complaints = [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address)

        assert page.locator("h1").inner_text() == report.verdict.sentence
        assert "<u>acme</u>" in report.verdict.sentence
        assert page.locator("script, i, u, body style, img[onerror]").count() == 0
        assert page.get_by_role("columnheader", name="cycle (<i>set</i> $1$)").count() > 0

        sample = page.locator(".sample").first
        gita = sample.locator(".exchange", has=page.locator("b", has_text="dot+set"))
        assert not gita.locator(".reply").is_visible()
        sample.locator("summary").first.click()
        gita.locator("summary").click()
        assert gita.locator(".reply").inner_text() == MARKUP
        assert "<answer>" in gita.locator(".prompt").inner_text()
        assert gita.locator(".reason").inner_text()
        for picture in [gita.locator("img"), *page.locator(".chart").all()]:
            picture.scroll_into_view_if_needed()
            assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 50

        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        assert [url for url in requested if not url.startswith("data:")] == [address]
        assert complaints == []
