"""The page of a trace or a log, in a real browser."""

import json

import pytest

from browser import browser as browser
from browser import opened
from eovkit.areas.sparse_block.replay import to_sparse_block
from eovkit.checking.itf import decode_trace, read_trace
from eovkit.viewer.inputs import view
from logged_runs import replay_logged
from viewed import FOREIGN, FORK, hostile_trace, shipped

pytestmark = pytest.mark.live

# Goes through every step, and lists those at which the page is too wide or a label overflows its box.
UNTIDY_STEPS = """() => [...document.querySelectorAll("nav li")].flatMap((item, step) => {
  item.click();
  const overflows = [...document.querySelectorAll("g.box > text")].some(
    (text) => text.getBBox().width > text.parentNode.querySelector("rect").getBBox().width + 1);
  return overflows || document.documentElement.scrollWidth > innerWidth ? [step] : [];
})"""


def step_of(page):
    return int(page.locator("nav li[aria-current] .number").inner_text())


def texts(page, panel, selector):
    return page.locator(f'section[aria-label^="{panel}"] {selector}').all_text_contents()


def test_keys_buttons_and_clicks_move_through_the_steps(browser):
    with opened(browser, view(FORK)) as page:
        assert step_of(page) == 13
        moves = [("ArrowRight", 13), ("ArrowLeft", 12), ("ArrowUp", 11), ("Home", 0), ("ArrowLeft", 0)]
        for key, step in [*moves, ("ArrowDown", 1), ("ArrowRight", 2), ("Alt+End", 2), ("End", 13)]:
            page.keyboard.press(key)
            assert step_of(page) == step, key
        page.locator("nav li", has_text="Apply 1:1").click()
        page.get_by_label("Next step").click()
        assert page.locator("#step strong").inner_text() == "ReadDirty 1:0"
        page.get_by_text("Go to step 2").click()
        assert (step_of(page), page.locator("#step .flag").inner_text()) == (2, "departs")
        page.get_by_text("Go to step 13").click()
        assert step_of(page) == 13


def test_the_link_keeps_the_step(browser):
    with opened(browser, view(FORK), "#step=4") as page:
        page.keyboard.press("ArrowRight")
        assert page.url.endswith("#step=5")
        page.reload()
        assert step_of(page) == 5
        for wanted, step in [("9", 9), ("99", 13), ("0", 0), ("nonsense", 13)]:
            page.evaluate("(wanted) => { location.hash = `step=${wanted}`; }", wanted)
            page.wait_for_selector(f"nav li:nth-child({step + 1})[aria-current]")
            assert page.url.endswith(f"#step={step}")


def test_a_change_has_a_sign_and_not_only_a_colour(browser):
    with opened(browser, view(FORK), "#step=7") as page:
        assert texts(page, "State", "td.mark") == ["+"]
        assert texts(page, "Workers", "td.mark") == ["", "~"]
        assert texts(page, "Workers", ".chip.changed") == ["Apply"]


def test_each_edge_runs_from_the_later_to_the_earlier_with_its_label(browser):
    trace = read_trace(shipped("pipeline-walks-0000"))
    step, state = max(enumerate(trace.states), key=lambda one: len(one[1]["edges"]))
    with opened(browser, view(trace), f"#step={step}") as page:
        arrows = page.evaluate("""() => [...document.querySelectorAll("g.line")].map((edge) => {
          const path = edge.querySelector("path");
          const boxAt = (length) => [...document.querySelectorAll("g.box")].find((box) => {
            const {x, y} = path.getPointAtLength(length), r = box.querySelector("rect").getBBox();
            return x > r.x - 3 && x < r.x + r.width + 3 && y > r.y - 3 && y < r.y + r.height + 3;
          });
          return [boxAt(0), boxAt(path.getTotalLength()), edge].map((g) => g.querySelector("text").textContent);
        })""")
    assert {(later, earlier, kind) for later, earlier, kinds in arrows for kind in kinds.split()} == {
        ("{}:{}".format(*edge["later"]), "{}:{}".format(*edge["earlier"]), edge["kind"]) for edge in state["edges"]
    }


def test_the_page_shows_raft_logs_and_a_message_in_flight(browser):
    with opened(browser, view(shipped("commit-by-counting")), "#step=40") as page:
        entries = [text for text in texts(page, "Raft", "g.box > text") if "block" in text]
        assert entries == ["t1 no block", "t3 no block", "t2 no block"]
        assert texts(page, "Raft", "g.line:has(polygon) > title") == ["n1 -> n2: Append t3, [1], commit 0"]


def test_the_page_shows_votes_and_what_is_deferred(browser):
    with opened(browser, view(shipped("h9b-deferred-skipped")), "#step=3") as page:
        assert texts(page, "Peers", "g.line > title") == ["p1 -> p2: 1:0 cc: passes"]
        assert "height 1, defers 1:0" in texts(page, "Peers", "text")
        assert texts(page, "Votes", ".boxed") == ["cc: passes", "dd: no vote"]


def test_the_page_shows_a_sparse_blocks_merkle_proof(browser):
    trace = read_trace(shipped("h6a-hidden-match"))
    (sent,) = trace.states[1]["inFlight"]
    (digest,) = to_sparse_block(sent["message"]).proof
    with opened(browser, view(trace), "#step=1") as page:
        assert texts(page, "Merkle", "g.box.busy > text") == ["proof 1", digest.hex()[:6]]


def test_a_failed_replay_and_a_rejected_log_open_where_they_fail(browser, tmp_path):
    with opened(browser, view(FORK, variant="reference")) as page:
        assert (step_of(page), page.locator("#step .flag").inner_text()) == (2, "mismatch")
        assert page.locator("#verdict dd").all_inner_texts()[:2] == ["edges", "{}"]
    with opened(browser, view(replay_logged("commit-by-counting", tmp_path)), scheme="dark") as page:
        assert texts(page, "Events", "g.alarm > text") == ["advance_commit"]
        assert "the entry is of its own term" in page.locator("#verdict").inner_text()
        assert page.evaluate(UNTIDY_STEPS) == []


@pytest.mark.parametrize(
    "name",
    [
        "validation-walks",
        "pipeline-walks",
        "ordering-scenarios",
        "snapshot-cases",
        "sparse-block-chain",
        "system",
        "",
    ],
)
def test_every_step_fits_a_narrow_window(browser, name):
    source = shipped(f"{name}-0000") if name else decode_trace("foreign", json.dumps(FOREIGN).encode())
    with opened(browser, view(source), width=800) as page:
        assert page.evaluate(UNTIDY_STEPS) == []


def test_a_narrow_window_keeps_text_legible_codes_in_sight_and_the_scroll_in_place(browser):
    with opened(browser, view(shipped("h8d-first-invalid-wins")), width=420) as page:
        right_edges = "(chips) => chips.map((chip) => chip.getBoundingClientRect().right)"
        assert max(page.locator(".chip").evaluate_all(right_edges)) < 420
        assert "dd: no vote, yet decided" in texts(page, "Votes", ".alarm")
        figure = page.locator('section[aria-label^="Peers"] .scroller')
        assert figure.locator("svg").evaluate("(svg) => 11 * svg.getScreenCTM().a") >= 10
        figure.evaluate("(node) => { node.scrollLeft = 77; }")
        for key in ("ArrowLeft", "Home", "End"):
            page.keyboard.press(key)
            assert figure.evaluate("(node) => node.scrollLeft") == 77


def test_hostile_text_shows_as_text(browser):
    with opened(browser, view(hostile_trace())) as page:
        assert "put </script><img src=x onerror=alert(1)>\\x1b[2J\\n&lt;" in texts(page, "Chain", ".chip")
        assert page.locator("img").count() == 0


def test_a_notebook_shows_the_same_page_in_a_frame(browser, tmp_path):
    (notebook := tmp_path / "notebook.html").write_text(view(hostile_trace())._repr_html_() * 2, encoding="utf-8")
    with opened(browser, notebook) as page:
        first, second = (page.frame_locator("iframe").nth(place) for place in (0, 1))
        first.locator("nav li", has_text="Claim 1:0").click()
        page.keyboard.press("ArrowRight")
        assert (step_of(first), step_of(second)) == (4, 13)
        assert "#" not in page.url
