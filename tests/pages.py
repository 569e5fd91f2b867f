"""The page in a browser, as a person sees it."""

from selenium.webdriver import ActionChains
from serving import until

VISIBLE = "[...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"


class Page:
    def __init__(self, browser, client, width):
        self.browser = browser
        screen = {"width": width, "height": 850, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get_log("browser")
        browser.get(str(client.base_url))

    def each(self, selector, value="e.textContent"):
        script = f"return {VISIBLE}.map(e => {value})"
        return self.browser.execute_script(script, selector)

    def find(self, selector):
        until(lambda: any(self.each(selector, "!e.disabled")))
        return self.browser.execute_script(
            f"return {VISIBLE}[0]",
            selector,
        )

    def type(self, *keys, holding=None):
        actions = ActionChains(self.browser)
        (
            actions.key_down(holding).send_keys(*keys).key_up(holding)
            if holding
            else actions.send_keys(*keys)
        ).perform()

    def paste(self, text):
        script = """const clipboardData = new DataTransfer();
            clipboardData.setData("text/plain", arguments[0]);
            const how = {clipboardData, bubbles: true, cancelable: true};
            document.activeElement.dispatchEvent(new ClipboardEvent("paste", how));"""
        self.browser.execute_script(script, text)

    @property
    def captions(self):
        return self.each("textarea", "e.value")

    @property
    def kept(self):
        return self.each("li:has(:checked) textarea", "e.value")

    def slide(self, value):
        self.each("[name=diversity]", f"(e.value = {value}, e.oninput())")

    def says(self, selector, text):
        until(lambda: text in "".join(self.each(selector)))

    def is_in_view(self, selector):
        """Whether a click on the middle of each such element would reach it."""
        middle = "(b => [b.x + b.width / 2, b.y + b.height / 2])(e.getBoundingClientRect())"
        reached = self.each(selector, f"e.contains(document.elementFromPoint(...{middle}))")
        return bool(reached) and all(reached)

    def assert_tidy(self):
        assert all(self.each("html, dialog", "e.scrollWidth <= e.clientWidth"))
        assert not self.each("b, img[src=x]") and self.browser.title != "1"
        assert not [each for each in self.browser.get_log("browser") if each["source"] != "network"]


def opened(browser, client, folder, captions, width=1400):
    (folder / "a.txt").write_text("".join(f"{each}\n" for each in captions))
    page = Page(browser, client, width)
    page.find("#grid button").click()
    until(lambda: page.captions == captions)
    return page
