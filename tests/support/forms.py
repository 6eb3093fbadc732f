"""Forms as people use them: with a double click, and on a slow link."""

import re

from playwright.sync_api import expect

from tests.support.servers import until

_SENT_TO = re.compile("/api/v1/|/run/predict")
# Firefox's driver cannot give a click its number.
_SECOND_CLICK = """({ x, y, width, height }) => document.elementFromPoint(x + width / 2, y + height / 2)
    .dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true, detail: 2 }))"""


def second_click(page, box):
    """On whatever now stands where the first one's button stood."""
    page.evaluate(_SECOND_CLICK, box)


def double_click(page, button, words, shown_in="#toast", *, meanwhile=lambda: None, requests=1):
    """The request is slow, and a further click of the double click comes once it has been answered.

    A form that asks a question before it acts has two `requests`.
    """
    sent = []

    def hold_the_first(route):
        if route.request.method == "POST":
            sent.append(route)
        if sent[:1] != [route]:
            route.continue_()

    button.hover()
    page.route(_SENT_TO, hold_the_first)
    box = button.bounding_box()
    button.dblclick()
    until(lambda: page.wait_for_timeout(10) or sent)
    meanwhile()
    with page.expect_response(re.compile("/panes/")):
        sent[0].continue_()
        expect(page.locator(shown_in)).to_contain_text(words)
    second_click(page, box)
    page.wait_for_timeout(200)
    page.unroute(_SENT_TO)
    assert len(sent) == requests, [route.request.url for route in sent]


def type_on_while_it_is_sent(page, field, text, button, words, shown_in="#toast", *, requests=1):
    """What is typed before the reply arrives is still there after it, and after the update that follows."""

    def type_on():
        field.focus()
        page.keyboard.press("End")
        page.keyboard.type("0")

    field.clear()
    field.fill(text)
    double_click(page, button, words, shown_in, meanwhile=type_on, requests=requests)
    expect(field).to_have_value(f"{text}0", timeout=5000)
