"""A ledger's page, in a real browser."""

import tarfile
from pathlib import Path

import pytest

from browser import browser, opened  # noqa: F401
from eovkit.api import InputError, advise, view
from eovkit.checking.files import LEDGER
from ledger_files import contended_blocks, founded, hostile_ledger, save, unpacked_operation
from viewed import FORK

# ruff: noqa: F811


@pytest.fixture(scope="module")
def scripted():
    return view(LEDGER)


def heading(page):
    return page.inner_text(".detail h3")


def test_a_ledger_is_printed_with_its_codes_and_first_failures(scripted):
    lines = [" ".join(line.split()) for line in scripted.text().splitlines()]
    assert {"MVCC_READ_CONFLICT 33", "10:1 MVCC_READ_CONFLICT ccor s001/a, against 10:0"} <= set(lines)


def test_a_page_from_an_index_is_the_page_without_one(tmp_path):
    network = unpacked_operation("joined", tmp_path)
    ledger, snapshot = network / "p1o2/blocks", network / "p1o1/snapshots/77"
    plain, first, again = (view(ledger, snapshot=snapshot, index=one) for one in (None, *[tmp_path / "index"] * 2))
    assert plain.html() == first.html() == again.html()
    assert ("codes are as recorded" in plain.text(), "codes are as recorded" in view(ledger).text()) == (
        False,
        True,
    )


def test_a_peers_own_state_is_checked_unasked_and_the_lack_of_one_is_said(scripted):
    assert "The state is what the blocks give." in view(Path(__file__).with_name("network-1.tar.xz")).text()
    assert "Only the blocks were checked" in scripted.text()


def test_a_state_that_cannot_be_compared_changes_the_exit_status(eovkit, tmp_path):
    network = unpacked_operation("joined", tmp_path)
    run = eovkit("view", network / "p1o2/blocks", "--state", network / "p1o1/snapshots/77", "--json")
    assert (run.status, run.json["left_out"][0].startswith("Not checked")) == (2, True)


@pytest.mark.parametrize("option", ["snapshot", "index", "state"])
def test_a_ledgers_options_are_refused_for_a_trace(option):
    with pytest.raises(InputError, match=f"--{option} does not apply to a trace"):
        view(FORK, **{option: "anything"})


def test_too_long_a_ledger_is_refused(monkeypatch):
    monkeypatch.setattr("eovkit.viewer.ledger.MAX_TRANSACTIONS", 506)
    with pytest.raises(InputError, match="at most 506 transactions"):
        view(LEDGER)


@pytest.mark.live
def test_an_invalid_transaction_links_to_its_cause_and_back(browser, scripted):
    with opened(browser, scripted) as page:
        assert heading(page) == "Transaction 10:1 MVCC_READ_CONFLICT"
        page.click(".detail a[href='#tx=10:0']")
        page.wait_for_selector("h3:has-text('10:0 VALID')")
        assert page.inner_text(".victims") == "10:1"
        page.go_back()
        page.wait_for_selector("h3:has-text('10:1')")


@pytest.mark.live
def test_keys_step_and_the_address_keeps_the_place(browser, scripted):
    with opened(browser, scripted, "#tx=12:0") as page:
        for key, reached in [("ArrowUp", "11:0"), ("n", "13:0"), ("p", "10:1"), ("End", "279:1"), ("Home", "0:0")]:
            page.keyboard.press(key)
            assert heading(page).split()[1] == page.inner_text(".row[aria-selected=true] span") == reached
        page.keyboard.press("/")
        page.keyboard.type("S001/A mvcc")
        assert page.inner_text(".found") == "1 of 507"
        page.reload()
        assert (heading(page).split()[1], page.inner_text(".found")) == ("10:1", "1 of 507")


@pytest.mark.live
def test_codes_filter_and_the_timeline_leads_to_a_block(browser, scripted):
    with opened(browser, scripted, "#tx=nonsense") as page:
        assert heading(page) == "This ledger has no transaction nonsense. It holds blocks 0 to 279."
        page.click("button[data-code=MVCC_READ_CONFLICT]")
        assert page.inner_text(".found") == "33 of 507"
        page.locator(".timeline .column").nth(6).click()
        assert (heading(page), page.inner_text(".found")) == ("Transaction 13:0 MVCC_READ_CONFLICT", "33 of 507")
        page.go_back()
        page.wait_for_selector("h3:has-text('10:1')")
        page.locator(".timeline .column").nth(1).click()
        assert heading(page) == "Blocks 2 to 3: no transaction there matches."
        page.go_back()
        page.wait_for_selector("h3:has-text('10:1')")
        page.click("button[data-code=MVCC_READ_CONFLICT]")
        page.locator(".timeline .column").nth(75).click()
        assert heading(page).split()[1] == "150:0"
        page.fill("input", "150:")
        assert page.inner_text(".found") == "8 of 507"


@pytest.mark.live
def test_a_search_finds_every_invalid_transaction_and_says_when_it_finds_none(browser, scripted):
    with opened(browser, scripted) as page:
        for words, found in [("Invalid", "177 of 507"), ("valid", "330 of 507"), ("10:99", "0 of 507")]:
            page.fill("input", words)
            assert page.inner_text(".found") == found
        assert heading(page) == "No transaction matches."


@pytest.mark.live
def test_hot_keys_are_ranked_and_lead_to_their_transactions(browser, tmp_path):
    forge, _ = founded("cc")
    ledger = save(tmp_path / "blocks", contended_blocks(forge, 2, 6))
    hottest = advise(ledger).hot_keys
    with opened(browser, view(ledger), width=420) as page:
        page.get_by_role("tab", name="Hot keys").click()
        assert page.locator(".hot a").all_inner_texts() == [f"cc {spot.text}" for spot in hottest]
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        page.locator(".hot a").first.click()
        page.wait_for_selector("h3:has-text('MVCC_READ_CONFLICT')")
        assert page.inner_text(".found").startswith("2 of ")
        page.go_back()
        page.wait_for_selector(".hot")


@pytest.mark.live
def test_edits_in_a_peers_database_lead_to_the_transaction_that_spends_one(browser, more_ledgers, tmp_path):
    with tarfile.open(more_ledgers / "operations/tamper-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    peer = tmp_path / "tamper-1/p0o2"
    with opened(browser, view(peer / "blocks", state=peer / "snapshots/14"), width=420) as page:
        *cars, balance = page.locator("article h3").all_inner_texts()
        assert cars == [
            "basic car17 is missing",
            "basic car4 has a wrong value",
            "basic ghost should not be there",
        ]
        assert balance.startswith("erc20 ")
        assert page.locator("article").last.locator("dd").all_inner_texts()[:2] == [
            "70000 at version 10:0",
            "50 at version 10:0",
        ]
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        page.click("article a[href='#tx=17:0']")
        page.wait_for_selector("h3:has-text('17:0 VALID')")
        assert "differs in the state" in page.inner_text(".detail")


@pytest.mark.live
def test_hostile_text_shows_as_text(browser, tmp_path):
    with opened(browser, view(hostile_ledger(tmp_path / "blocks"))) as page:
        assert r'</script><img src=x onerror=alert(1)>\x1b[2J\u202e"\n, which was created' in page.inner_text(
            ".detail"
        )
        assert page.locator("img").count() == 0


@pytest.mark.live
def test_a_hundred_thousand_transactions_make_no_more_of_a_page(browser, tmp_path):
    forge, _ = founded("cc")
    with opened(browser, view(save(tmp_path / "blocks", contended_blocks(forge, 1000, 100)))) as page:
        assert page.inner_text(".found") == "100,000 of 100,000"
        page.keyboard.press("End")
        assert heading(page) == "Transaction 1001:99 MVCC_READ_CONFLICT"
        page.fill("input", "account-31415 valid")
        assert page.inner_text(".found") == "1 of 100,000"
        assert page.inner_text(".victims") == "630:31"
        page.fill("input", "")
        assert page.locator("body *").count() < 1500
