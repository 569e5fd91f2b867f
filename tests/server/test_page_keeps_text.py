"""Whatever a person types or keeps in the page is there afterwards, on its own photo."""

import random
from contextlib import contextmanager

import pytest
from albums import Person
from pages import Page, opened
from selenium.webdriver import Keys
from serving import ready, served, until

# Answers come late, and those to the saves that `window.loses` says are lost.
BAD_LINE = """const [real, delays] = [fetch, %s];
    let count = 0;
    window.fetch = async (path, how) => {
        const reply = await real(path, how);
        await new Promise((resolve) => setTimeout(resolve, delays[count++ %% delays.length]));
        if (how.method === "PUT" && window.loses-- > 0) throw new TypeError();
        return reply;
    };"""


@contextmanager
def bad_line(browser, chance):
    source = BAD_LINE % chance.choices([0, 0, 30, 200], k=50)
    script = browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": source})
    yield
    browser.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", script)


def press(page, selector):
    """Click wherever it is by then, since arriving captions move the buttons."""
    until(lambda: page.each(selector, "e.click()"))


def pick(page, photo):
    """Try a photo, and wait until it has replaced the one that the tab showed."""
    page.find("#file").send_keys(str(photo))
    until(lambda: page.each("#try-photo", "e.title") == [photo.name])
    return photo.name


def act(page, chance, own, name):
    """Do something in the editor, and add to `own` what must then stay."""
    match chance.choice(["type", "type", "undo", "keep", "again", "slide"]):
        case "type":
            press(page, "[name=add]")
            page.type(text := f"{name} says {chance.randrange(10**9)} and no more")
            own.add(text)
        case "undo":
            press(page, "[name=add]")
            page.type("#slip")
            while "#" in "".join(page.captions):
                page.type("z", holding=Keys.ALT)
        case "keep":
            text = "(e.click(), e.closest('li').querySelector('textarea').value)"
            own.update(page.each("li:last-child [name=keep]:not(:checked)", text))
        case "again":
            press(page, "[name=again]")
        case "slide":
            page.slide(chance.randrange(11) / 10)


@pytest.fixture(scope="module")
def trying(trained):
    with served("--model", trained, judge="judging:brevity") as client:
        yield ready(client)


@pytest.mark.parametrize("seed", range(3))
def test_any_steps_on_tried_photos(seed, browser, trying, folder):
    chance, own = random.Random(seed), {"a.png": set(), "b.png": set()}

    def verify():
        assert own[name] <= {*page.kept}
        assert not any(" says " in each and each not in own[name] for each in page.captions)

    with bad_line(browser, chance):
        page = Page(browser, trying, 1400)
        browser.execute_script("sessionStorage.clear()")
        browser.refresh()
        name = pick(page, folder / "a.png")
        for _ in range(30):
            if (draw := chance.random()) < 0.15:
                name = pick(page, folder / chance.choice([*own]))
            elif draw < 0.25:
                browser.refresh()
            else:
                act(page, chance, own[name], name)
            verify()
        for name in own:
            pick(page, folder / name)
            verify()
        page.assert_tidy()


@pytest.mark.parametrize("seed", range(3))
def test_any_steps_in_two_tabs(seed, browser, trained, folder):
    chance, own = random.Random(seed), {"a.png": set(), "b.png": set()}
    (folder / "a.txt").write_text("a box\n")

    def settle():
        while page.each("#saved") in (["Saving…"], ["Not saved"]):
            page.each("#keep-both, #retry", "e.click()")

    def reopen():
        while page.each("dialog"):
            settle()
            page.each("#close", "e.click()")
        press(page, f"#grid button:has([title='{(name := chance.choice([*own]))}'])")
        until(lambda: page.each("#sheet-name") == [name])

    first = browser.current_window_handle
    with served(folder, "--model", trained) as client, bad_line(browser, chance):
        page = Page(browser, ready(client), 1400)
        page.find("#caption-all[aria-disabled=false]").click()
        reopen()
        browser.switch_to.new_window("tab")
        Page(browser, client, 1400)
        reopen()
        for _ in range(30):
            if (draw := chance.random()) < 0.2:
                browser.switch_to.window(chance.choice(browser.window_handles))
            elif draw < 0.3:
                press(page, "#close")
                settle()
                browser.refresh()
                reopen()
            elif draw < 0.4:
                reopen()
            else:
                browser.execute_script("window.loses = arguments[0]", chance.choice([0, 0, 1]))
                act(page, chance, own[name := page.each("#sheet-name")[0]], name)
                settle()
        for tab in sorted(browser.window_handles, key=first.__eq__):
            browser.switch_to.window(tab)
            reopen()
            if tab != first:
                browser.close()
    for name, texts in own.items():
        lines = Person(folder).sees(name)["captions"]
        assert texts <= {*lines} and not any(e.startswith(("#", *own)) for e in {*lines} - texts)


def test_a_reload_shows_what_was_on_the_screen(browser, trying, folder):
    def screen():
        return page.captions, page.kept, page.each(".captions .verdict"), page.each("output")

    page = Page(browser, trying, 1400)
    pick(page, folder / "c <img src=x>.png")
    until(lambda: len(page.captions) == 5)
    page.find("textarea").send_keys(" again")
    press(page, "li:first-child [name=delete]")
    press(page, "li:nth-child(2) [name=keep]")
    page.slide(1)
    until(lambda: len(page.captions) == 5)
    before = screen()
    browser.refresh()
    assert screen() == before and len(page.kept) == 1 and "Doubts" in before[2][0]


@pytest.mark.parametrize(
    ("theirs", "after_undo"),
    [(["a cat", "a dog"], ["a dog", "a cat"]), (["a cat"], ["a cat"])],
)
def test_neither_keeping_both_nor_undo_takes_back_anothers_edit(
    theirs, after_undo, browser, trained, folder
):
    with served(folder, "--model", trained) as client:
        page = opened(browser, client, folder, ["a cot", *theirs[1:]], width=390)
        Person(folder).saves("a.png", *theirs)
        page.find("[name=add]").click()
        page.type("mine")
        page.find("#keep-both")
        assert page.is_in_view("#conflict button")
        page.find("#keep-both").click()
        until(lambda: {*Person(folder).sees("a.png")["captions"]} == {*theirs, "mine"})
        page.type("zz", holding=Keys.ALT)
        until(lambda: Person(folder).sees("a.png")["captions"] == after_undo)


def test_a_lost_answer_is_no_conflict_and_the_focus_comes_back(browser, trained, folder):
    with served(folder, "--model", trained) as client, bad_line(browser, random.Random(0)):
        page = opened(browser, client, folder, ["a"])
        browser.execute_script("window.loses = 10 ** 6")
        page.type(Keys.END, " b")
        page.says("#save-failed", "Not saved")
        page.type("ox", Keys.ESCAPE)
        until(lambda: page.each("#retry:focus"))
        browser.execute_script("window.loses = 0")
        until(lambda: page.each("#saved") == ["Saved"])
        assert (folder / "a.txt").read_text() == "a box\n" and page.each("textarea:focus")
