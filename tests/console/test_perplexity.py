import re

import pytest
from playwright.sync_api import expect

PROSE = "The river rises in the northern hills, and reaches the sea after a course of ninety miles."


@pytest.fixture
def english(panel):
    return panel("perplexity")


def test_text_is_shaded_and_stays_text(english, site):
    text = "  It's 👩‍🔬 <b>bold</b>\n\n&  $(true) 潮 "
    english["Text"].fill(text)
    assert english.settle().find(".tokens").text_content() == text
    assert len({span.get_attribute("style") for span in english.find(".tokens span").all()}) > 5
    expected = site.post("/perplexity", text=text)["token_count"]
    assert all(re.search(rf"token_count\W+{expected}\b", output) for output in english.run_snippets())
    english["Text"].fill("")
    expect(english.error).to_contain_text("text is empty")


def test_the_percentile_and_the_flag_are_in_plain_words(english, site):
    for text, headline in (
        (PROSE, "Not flagged"),
        ("xq zvk wjq pfft gkr zzx", "Surprising"),
        (PROSE * 4, "Repetitive"),
    ):
        english["Text"].fill(text)
        expect(english.headline).to_have_text(headline)
        percentile = site.post("/perplexity", text=text)["percentile"]
        share = max(percentile, 100 - percentile)
        than = "nearly all" if share >= 99.5 else f"{share:.0f}%"
        expect(english.find(".verdict")).to_contain_text(
            f"{'easier' if percentile < 50 else 'harder'} to predict than {than}"
        )


def test_a_long_text_is_shaded_as_it_is_scrolled_and_its_snippets_run(english):
    # Blanks cost nothing to score, and take the request past what a command's argument may hold.
    text = f"{PROSE}\n" * 200 + " " * 140_000 + "END\n'"
    english["Text"].fill(text)
    tokens, count = english.settle().find(".tokens"), english.fact("Tokens").text_content().replace(",", "")
    assert english.find(".tokens span").count() == 1000 < int(count) / 3
    for _ in range(int(count) // 1000 + 1):
        tokens.evaluate("box => { box.scrollTop = box.scrollHeight; box.onscroll(); }")
    assert tokens.text_content() == text
    assert all(re.search(rf"token_count\W+{count}\b", output) for output in english.run_snippets())


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_strongest_shade_leaves_the_text_readable(english, page, scheme):
    page.emulate_media(color_scheme=scheme)
    span = english.find(".tokens span").first
    span.evaluate("span => span.style.setProperty('--share', 1)")
    colours = span.evaluate(
        "span => [[span, 'color'], [span, 'backgroundColor'], [span.closest('.card'), 'backgroundColor']]"
        ".map(([node, name]) => getComputedStyle(node)[name].match(/[\\d.]+/g).map(Number))"
    )
    text, (*shade, opacity), card = colours[0], [*colours[1], 1][:4], colours[2]
    behind = [opacity * top + (1 - opacity) * under for top, under in zip(shade, card, strict=True)]

    def luminance(colour):  # as WCAG defines it
        linear = [
            value / 3294.6 if value <= 10 else ((value / 255 + 0.055) / 1.055) ** 2.4 for value in colour
        ]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    dark, light = sorted(map(luminance, [text, behind]))
    assert (light + 0.05) / (dark + 0.05) >= 4.5
