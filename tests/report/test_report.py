"""The HTML report, in a real browser where there is one."""

import base64
import io
import json
import shutil

import numpy as np
import pytest
from helpers import ROOT, blobs, halves
from image_files import patterns
from PIL import Image
from playwright.sync_api import sync_playwright
from sklearn.ensemble import RandomForestClassifier

import mia
from mia.analysis.words import percent
from mia.report.results import Results

MARKUP = [
    "<script>document.title='run'</script>",
    "<img src=x onerror=alert(1)>",
    "$a^{$ & =1+1" + "x" * 70,
]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def results():
    records = blobs(900)
    features, labels = records.features + 1000, np.array(MARKUP)[records.labels]
    group = np.array(MARKUP[:2])[np.arange(900) % 2]
    ids = [f"<b>person {row}</b>" for row in range(900)]
    members, others = slice(450), slice(450, None)
    return mia.audit(
        RandomForestClassifier(20, random_state=0).fit(features[members], labels[members]),
        (features[members], labels[members]),
        (features[others], labels[others]),
        attacks=["marginal", "contrast"],
        groups={"<i>sex</i>": (group[members], group[others])},
        ids=(ids[members], ids[others]),
        max_tpr=0.02,
    )


@pytest.fixture
def page():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no chromium or google-chrome on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser.new_page()
        browser.close()


def test_users_text_is_escaped_and_no_feature_is_shown(results):
    html = results.to_html()
    assert not any(tag in html for tag in ("<script", "<img src=x", "<b>", "<i>"))
    assert "&lt;script&gt;" in html
    assert not any(private in html for private in ("1000.", "person 1", "exposed.html</a>"))
    private = results.to_private_html()
    assert "1000." in private
    assert "&lt;b&gt;person " in private
    assert not any(tag in private for tag in ("<script", "<img src=x", "<b>", "<i>"))


def test_the_first_screen_answers_in_plain_words_and_the_subject_is_named(results):
    html, subject = results.to_html(), results.summary["subject"]
    first = html[html.index('id="answers"') : html.index("</section>")]
    assert "May it ship? No<" in first
    assert f"recognises about {results.summary['headline']['tpr'] * 1000:.0f} " in first
    assert not any(term in first for term in ("TPR", "FPR", "epsilon", "AUC"))
    assert all(
        part in html for part in (subject["hash"], subject["date"], "RandomForestClassifier")
    )
    assert subject["not_run"]["learned"] == "It was not chosen."
    assert subject["members"] != subject["nonmembers"]


def test_only_the_page_with_records_is_private(results, tmp_path):
    results.save(tmp_path)
    assert (tmp_path / "exposed.html").stat().st_mode & 0o077 == 0
    assert Results.load(tmp_path).to_private_html() == results.to_private_html()


def test_images_are_shown_as_thumbnails():
    pixels, labels = patterns(60)
    results = mia.audit(
        lambda batch: batch.mean((1, 2)), **halves(pixels, labels), attacks="marginal"
    )
    row = results.most_exposed().iloc[0]
    shown = Image.open(io.BytesIO(base64.b64decode(json.loads(row["shown"])["image"])))
    assert np.array_equal(shown, pixels[row["record"]])


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.slow
def test_in_a_browser(results, page, tmp_path, width):
    results.save(tmp_path)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", errors.append)
    page.set_viewport_size({"width": width, "height": 720})
    page.goto(address := (tmp_path / "report.html").as_uri())
    assert ([url for url in requests if not url.startswith("data:")], errors) == ([address], [])
    assert page.title() == "Membership audit: Leakage found"
    box = page.locator("#answers").bounding_box()
    assert box["y"] + box["height"] < 720
    assert page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('.scroll')].every(e => "
        "e.scrollWidth <= e.clientWidth)"
    )
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
    assert sorted(page.locator("#classes tbody th").all_inner_texts()) == sorted(MARKUP)
    assert page.locator("#groups tbody th").first.inner_text().startswith("<i>sex</i> = <")
    headline = results.summary["headline"]
    assert percent(headline["tpr"]) in page.locator("#verdict").inner_text()
    assert page.locator("#attacks .best").inner_text().startswith(headline["attack"])
    assert page.locator("#exposure tbody th").count() == 5
    top = results.scores.query("role == 'member' and attack == @headline['attack']").nlargest(
        20, "exposure"
    )
    page.emulate_media(media="print")
    assert page.locator("#subject").is_visible()
    page.goto((tmp_path / "exposed.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#exposed tbody th").all_inner_texts() == top["id"].tolist()


@pytest.mark.slow
def test_in_a_notebook_it_keeps_to_its_frame(results, page):
    page.set_content(f"<h1>Notebook</h1>{results._repr_html_()}")
    assert "Leakage found" in page.frame_locator("iframe").locator("#verdict").inner_text()
    assert page.evaluate("getComputedStyle(document.body).maxWidth") == "none"


def test_results_of_earlier_releases_get_a_report():
    files = list((ROOT / "tests" / "fixtures").rglob("results.json"))
    assert len(files) >= 2
    for file in files:
        assert 'id="verdict"' in (results := Results.load(file.parent)).to_html()
        assert 'id="exposed"' in results.to_private_html()
