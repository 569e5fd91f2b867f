"""The page, in Chromium."""

import shutil

import pytest
from albums import Person
from pages import Page, opened
from PIL import Image, ImageDraw
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select
from serving import ready, served, until

import varicap

MARKUP = '<img src=x onerror="document.title=1"> & <b>bold</b>'


@pytest.mark.parametrize("width", [1400, 390])
def test_trying_a_photo(width, browser, trained, folder):
    model = varicap.load(trained)
    with served("--model", trained) as client:
        page = Page(browser, client, width)
        page.find("#file").send_keys(str(folder / "a.png"))  # maybe while the model loads
        until(lambda: page.captions == model.caption(folder / "a.png")[0]["captions"])
        assert page.each(".captions li:first-child mark")
        page.find("[name=diversity]").send_keys(Keys.END)
        varied = model.caption(folder / "a.png", diversity=1)[0]["captions"]
        until(lambda: page.captions == varied)
        page.find("li:nth-child(3) [name=keep]").click()
        page.find("[name=again]").click()
        until(lambda: set(page.captions) & set(varied) == {varied[2]})
        page.find("[name=undo]").click()
        assert page.captions == varied
        page.find("summary").click()
        page.find(".rest button").click()
        assert len(set(page.captions)) == 6
        page.assert_tidy()


@pytest.mark.parametrize("width", [1400, 390])
def test_typed_captions_outlast_other_photos_and_a_reload(width, browser, trained, folder):
    Image.open(folder / "a.png").save(folder / "a.tiff")
    (folder / "b.png").write_text("no photo")
    with served("--model", trained) as client:
        page = Page(browser, client, width)
        page.find("#file").send_keys(str(folder / "a.tiff"))
        until(lambda: len(page.captions) == 5 and page.each("#try-photo", "e.naturalWidth") == [96])
        page.find("[name=add]").click()
        page.paste("mine\r\nand mine\n")
        typed = page.captions
        assert typed[5:] == ["mine", "and mine"]
        page.paste("A dog runs. It is brown.\n\nThe lawn is wide. It is green.")
        assert len(page.captions) == len(typed)  # a description is left to the browser, whole
        page.find("#file").send_keys(str(folder / "b.png"))
        until(lambda: "b.png: it is empty, damaged" in "".join(page.each(".alert")))
        assert page.captions == typed
        page.find("#file").send_keys(str(folder / "a.png"))
        until(lambda: len(page.captions) == 5 and "mine" not in page.captions)
        assert page.each("[name=undo]", "e.disabled") == [True]
        page.find("#earlier button").click()
        assert page.captions == typed
        page.assert_tidy()
        browser.refresh()
        until(lambda: page.captions == typed)
        downloads = {"behavior": "allow", "downloadPath": str(folder)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
        page.find("[name=download]").click()
        until(lambda: (folder / "a.txt").exists() and (folder / "a.txt").stat().st_size)
        assert (folder / "a.txt").read_text().splitlines() == typed
        for _ in typed:
            page.find("[name=delete]").click()
        assert page.each("[name=copy], [name=download]", "e.disabled") == [True, True]
        controls = browser.find_elements("css selector", "#try :is(input, button, textarea)")
        assert all(each.accessible_name for each in controls if each.is_displayed())


def test_a_tick_an_undo_and_a_pool_that_runs_out(browser, trained, folder):
    with served("--model", trained) as client:
        page = Page(browser, client, 1400)
        page.find("#file").send_keys(str(folder / "a.png"))
        first = until(lambda: page.captions)
        page.find("[name=delete]").click()
        page.find("[name=undo]").click()
        for value in (1, 0.4):
            page.slide(value)
            until(lambda value=value: (page.captions == first) == (value == 0.4))
        both = "arguments[0].click(); arguments[1].click()"  # the tick comes before the answer
        browser.execute_script(both, page.find("[name=again]"), page.find("[name=keep]"))
        until(lambda: set(page.captions) & set(first) == {first[0]})
        while not page.each("[name=new-pool]"):
            shown = page.captions
            page.find("[name=again]").click()
            until(lambda shown=shown: page.captions != shown or page.each("[name=new-pool]"))
        last = page.captions
        assert len(last) == 5 and "more to offer" in page.each(".note")[0]
        page.slide(0.9)
        page.says(".note", "no more to offer")
        assert page.captions == last
        page.find("[name=new-pool]").click()
        until(lambda: page.captions != last)


@pytest.mark.parametrize("width", [1400, 390])
def test_the_lists_follow_the_folder(width, browser, trained, folder):
    for stem, text in (("a", "A cat on a sofa."), ("b", "A kiosk located here.")):
        (folder / f"{stem}.txt").write_text(text)
    with served(folder, "--model", trained) as client:
        page = Page(browser, client, width)

        def lists(*starts):
            until(lambda: sorted(each[0] for each in page.each(".name")) == [*starts])

        for words in ("cat", "SOFA ca"):
            page.find("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, words)
            lists("a")
        page.find("#grid button").click()
        page.find("#approve").click()
        until(lambda: not page.each("dialog"))
        page.find("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE)
        Select(page.find("#filter")).select_by_visible_text("Not yet reviewed")
        lists("b", "c")
        (folder / "b.png").rename(folder / "d.png")
        (folder / "e.png").write_text("no photo")
        lists("c", "d", "e")
        until(lambda: "damaged" in "".join(page.each("[data-state=unreadable] .first")))
        page.find("#all-n").send_keys(Keys.CONTROL, "a", Keys.NULL, "2")
        page.find("#caption-all[aria-disabled=false]").click()
        until(lambda: (folder / "d.txt").exists())
        assert len((folder / "d.txt").read_text().splitlines()) == 2
        page.assert_tidy()


def test_reviewing_a_folder_by_keyboard_across_a_restart(browser, trained, folder):
    def lines():
        return (folder / "a.txt").read_text().splitlines()

    (folder / "a.txt").write_text(f"{MARKUP}\nsecond\n")
    with served(folder, "--model", trained) as client:
        page, port = Page(browser, client, 1400), client.base_url.port
        until(lambda: page.each(".state") == ["captioned", "uncaptioned", "uncaptioned"])
        assert page.each(".first")[0] == MARKUP and page.each(".name")[2] == "c <img src=x>.png"
        page.find("#caption-all[aria-disabled=false]").send_keys(Keys.ENTER)
        until(lambda: page.each(".state") == ["captioned"] * 3 and page.each(".name")[2] == "a.png")
        page.find("#search").send_keys("BOLD")
        page.find("#grid button").send_keys(Keys.ENTER)
        until(lambda: page.captions == [MARKUP, "second"])
        page.type(Keys.ENTER, "third")
        page.type(Keys.UP, holding=Keys.ALT)
        until(lambda: lines() == ["third", MARKUP, "second"] and page.each("#saved") == ["Saved"])
        page.type("z", holding=Keys.ALT)
        until(lambda: lines() == [MARKUP, "third", "second"] and page.each("#saved") == ["Saved"])
        page.assert_tidy()

    page.find("li:last-child [name=delete]").send_keys(Keys.ENTER)
    until(lambda: "Not saved" in "".join(page.each("#save-failed")))
    page.type(Keys.ESCAPE)
    assert page.captions == [MARKUP, "third"] and len(lines()) == 3

    with served(folder, "--model", trained, port=port):
        until(lambda: lines() == [MARKUP, "third"] and page.each("#saved") == ["Saved"])
        (folder / "a.txt").write_text("from an editor\n")
        page.find("li:last-child textarea").send_keys(Keys.END, "!")
        until(lambda: page.each("#conflict li") == ["from an editor"])
        assert lines() == ["from an editor"]
        page.find("#keep-both").send_keys(Keys.ENTER)
        until(lambda: lines() == ["third!", "from an editor"])
        page.find("[name=again]").send_keys(Keys.ENTER)
        until(lambda: len(lines()) == 5)
        assert lines()[:2] == ["third!", "from an editor"]
        page.find("textarea").send_keys(Keys.CONTROL, Keys.ENTER)
        until(lambda: not page.each("dialog") and page.each("#search:focus"))
        page.type(Keys.BACKSPACE * 4, "third")
        assert page.each(".state") == ["reviewed"]
        page.assert_tidy()


def test_the_first_suggestion_replaces_an_unticked_caption(browser, trained, folder):
    captions = varicap.load(trained).caption(folder / "a.png")[0]["captions"]
    with served(folder, "--model", trained) as client:
        page = opened(browser, client, folder, captions)
        page.find("li:first-child [name=keep]").click()
        page.find("[name=again]").click()
        until(lambda: page.captions != captions)
        assert page.captions[:4] == captions[1:] and page.captions[4] not in captions


def test_a_corrected_caption_is_not_suggested_again(browser, trained, folder):
    best = varicap.load(trained).caption(folder / "a.png", n=1)[0]["captions"][0]
    with served(folder, "--model", trained) as client:
        page = opened(browser, client, folder, [best])
        page.find("textarea").send_keys(Keys.CONTROL, "a", Keys.NULL, "mine")
        page.find("[name=again]").click()
        until(lambda: len(page.captions) == 5)
        assert page.captions[0] == "mine" and best not in page.captions


def test_a_reviewed_caption_stays_though_the_pool_has_it(browser, trained, folder):
    best = varicap.load(trained).caption(folder / "a.png", n=1)[0]["captions"]
    with served(folder, "--model", trained) as client:
        Person(folder).saves("a.png", *best)
        page = Page(browser, client, 1400)
        page.find("[data-state=reviewed]").click()
        page.find("[name=again]").click()
        first = until(lambda: page.captions[1:])
        page.find("[name=again]").click()
        until(lambda: page.captions[1:] != first)
        assert page.captions[:1] == best


def test_keeping_both_brings_back_nothing_that_was_corrected(browser, trained, folder):
    with served(folder, "--model", trained) as client:
        page = opened(browser, client, folder, ["a cot", "a dag", "a hen"])
        (folder / "a.txt").write_text("a cot\na dog\na hen\n")
        page.find("textarea").send_keys(Keys.CONTROL, "a", Keys.NULL, "a cat")
        page.find("#keep-both").click()
        until(lambda: (folder / "a.txt").read_text() == "a cat\na hen\na dog\n")


def test_checking_a_folder_puts_the_most_doubtful_first(browser, trained, folder):
    for photo, caption in zip(
        sorted(folder.iterdir()), ["a box", "a big red ball", MARKUP], strict=True
    ):
        photo.with_suffix(".txt").write_text(f"boxes\n{caption}\n")
    with served(folder, "--model", trained, judge="judging:brevity") as client:
        page = Page(browser, client, 1400)
        page.find("#check-all[aria-disabled=false]").click()
        until(lambda: [each[0] for each in page.each(".name")] == ["c", "b", "a"])
        assert page.each(".first mark") == ["<b>bold</b>", "ball", "box"]
        page.find("#grid li:nth-child(2) button").click()
        until(lambda: page.each(".verdict")[1:] == ["45% likely to be true. Doubts ball "])
        page.find("li:nth-child(2) textarea").send_keys("s")
        until(lambda: not any(page.each(".verdict")[1:]))
        page.find("li:nth-child(2) [name=check]").click()
        until(lambda: page.each(".verdict")[1:] == ["45% likely to be true. Doubts balls "])
        assert not page.each(".unchecked")
        page.assert_tidy()


def test_what_is_undone_is_no_review_and_no_tick_clears_by_itself(browser, trained, folder):
    captions = varicap.load(trained).caption(folder / "a.png")[0]["captions"]
    with served(folder, "--model", trained) as client:
        page = opened(browser, client, folder, captions)
        page.slide(1)
        page.says(".note", "Every caption is kept")
        assert page.kept == captions and page.each(".rest button")
        page.find("textarea").send_keys("s", Keys.ENTER)
        until(lambda: Person(folder).sees("a.png")["state"] == "reviewed")
        for typed, meant in [("25", "20"), ("0", "1"), ("-3", "1")]:
            page.find("[name=n]").send_keys(Keys.CONTROL, "a", Keys.NULL, typed)
            assert page.each("[name=n]", "e.value") == [meant]
        while page.each("[name=undo]:enabled"):
            page.type("z", holding=Keys.ALT)
        assert page.each("[name=n], [name=diversity]", "e.value") == ["0.4", "5"]
        page.type(Keys.ESCAPE)
        until(lambda: not page.each("dialog"))
        assert Person(folder).sees("a.png")["state"] == "captioned"


def test_going_through_a_folder(browser, trained, folder):
    for name in "defghijklmnopqrstuvwxyz":
        shutil.copy(folder / "a.png", folder / f"{name}.png")
    for photo in folder.glob("*.png"):
        photo.with_suffix(".txt").write_text(f"box {photo.stem}\n")
    with served(folder, "--model", trained) as client:
        page = Page(browser, client, 390)
        page.find("#grid button").click()
        until(lambda: page.captions == ["box a"])
        (folder / "b.png").unlink()
        page.type(Keys.ENTER, holding=Keys.CONTROL)
        page.says("#sheet-name", "c <img")
        held = "{key: 'Enter', ctrlKey: true, repeat: true, bubbles: true}"
        page.each("textarea", f"e.dispatchEvent(new KeyboardEvent('keydown', {held}))")
        polish = "{key: 'ż', code: 'KeyZ', altKey: true, bubbles: true, cancelable: true}"
        assert page.each(
            "textarea", f"e.dispatchEvent(new KeyboardEvent('keydown', {polish}))"
        ) == [True]
        page.find("#next").click()
        until(lambda: page.captions == ["box d"])
        page.type("my ")
        browser.back()
        until(lambda: not page.each("dialog"))
        assert page.each("#grid :focus .name") == ["e.png"] and page.is_in_view("#grid :focus")
        assert page.each("[data-state=reviewed] .name") == ["a.png", "d.png"]
        assert page.each("#order", "e.scrollWidth <= e.clientWidth") == [True]


def test_a_thumbnail_shows_its_doubt_and_junk_has_no_chance(browser, trained, folder):
    long = "a very small box " * 6
    (folder / "a.txt").write_text(f"{long}with a Green-and-white lid, in green\n")
    (folder / "b.txt").write_text("IMG_1.jpg\n")
    with served(folder, "--model", trained, judge="judging:brevity") as client:
        page = Page(browser, client, 1400)
        page.find("#check-all[aria-disabled=false]").click()
        until(lambda: page.each(".first mark") == ["Green", "green"])
        assert page.is_in_view(".first mark:first-of-type")
        until(lambda: page.each("#check-all", "e.ariaDisabled") == ["true"])
        page.find("#grid li:nth-child(2) button").click()
        page.says(".verdict", "It says nothing that a picture could confirm.")
        assert not (folder / "c <img src=x>.txt").exists()


@pytest.mark.hub
def test_a_real_judge_finds_a_typed_colour_wrong(browser, trained, tmp_path):
    picture = Image.new("RGB", (384, 384), "white")
    ImageDraw.Draw(picture).ellipse((80, 80, 300, 300), "red")
    picture.save(tmp_path / "a.png")
    with served("--model", trained, judge="Salesforce/blip-vqa-base") as client:
        page = Page(browser, ready(client), 1400)
        page.find("#file").send_keys(str(tmp_path / "a.png"))
        until(lambda: page.each("[name=again]") == ["Choose the rest again"])
        page.each("[name=add]", "e.click()")
        page.type("A blue circle on a white background.")
        page.find("[name=check]").click()
        until(lambda: not page.each(".unchecked"))
        assert page.each(".captions li:has(:checked) .verdict mark") == ["blue"]
