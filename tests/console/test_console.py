import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from dragoman.admin.token import console_link
from tests.admin.calls import ENV, TOKEN, run_acp, send_a2a03, send_a2a10
from tests.contracts.registries import ORDER, write_registry
from tests.harness import program
from tests.harness.process import http

MARKUP = """<img src=x onerror="document.title='hit'"><b>bold</b></p><script>document.title='hit'</script>"""

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def marked_up_agent():
    """A card with markup wherever it takes text."""
    skill = {"id": MARKUP, "name": MARKUP, "description": MARKUP, "tags": []}
    interface = {"url": "http://localhost/", "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0"}
    card = {
        "name": MARKUP,
        "description": MARKUP,
        "version": "1",
        "skills": [skill],
        "supportedInterfaces": [interface],
    }

    class Card(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path.endswith("agent-card.json") else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(card).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Card) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"a2a+http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def gateway(serve_module, a2a10_peer, marked_up_agent, tmp_path_factory):
    config = f"""
        registry = {json.dumps(write_registry(tmp_path_factory.mktemp("registry")))}
        urls = ["{marked_up_agent}"]
        identity_header = "X-Caller"
        trusted_proxies = ["127.0.0.1"]
        agents.lab.url = "a2a+{a2a10_peer.url}/jsonrpc"
        agents.guarded.url = "a2a+{a2a10_peer.url}/bearer"
        agents.orders = {{ url = "a2a+{a2a10_peer.url}/jsonrpc", output = "{ORDER}" }}
    """
    return serve_module(config=config, env=ENV)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=program("chromium"))


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, gateway):
    """Afterwards: no script failed, no markup was parsed, and no request left the gateway or held the token."""
    page, faults, urls = await browser.new_page(viewport={"width": 1280, "height": 720}), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: urls.append(request.url.partition("#")[0]))
    await page.goto(console_link(gateway.url, TOKEN))
    yield page
    assert faults == []
    assert await page.title() == "Dragoman"
    assert await page.locator("main :is(img, b, script)").count() == 0
    assert await page.evaluate("() => document.documentElement.scrollWidth") <= 1280
    assert [url for url in urls if not url.startswith(gateway.url) or "tests" in url] == []
    await page.close()


def caller(name):
    return {"X-Caller": name}


async def try_agent(page, text, agent="lab", kind="Text"):
    await page.get_by_role("link", name="Try an agent").click()
    await page.get_by_role("combobox", name="Agent").select_option(agent)
    await page.get_by_label("Send as").select_option(label=kind)
    await page.get_by_label("Message").fill(text)
    await page.get_by_role("button", name="Send").click()


async def test_agents_are_shown_as_text_with_health_and_routes(page, gateway):
    agent = page.locator("details.agent", has_text=MARKUP)
    await agent.locator("summary").click()
    await expect(agent.locator("summary .badge")).to_have_text("up")
    await expect(agent.get_by_text(f"{gateway.url}/a2a/img-src-x-onerror")).to_be_visible()
    await expect(agent.get_by_text(MARKUP)).to_have_count(2)
    assert page.url == f"{gateway.url}/console/#/"


async def test_it_shows_live_traffic_and_who_has_yet_to_move(page, gateway):
    run_acp(gateway, "fail", headers=caller("<b>old</b>"))
    send_a2a03(gateway, "say a", headers=caller("between"))
    send_a2a10(gateway, "say a", headers=caller("modern"))
    rows = page.locator(".callers tr")
    await expect(rows.filter(has_text="<b>old</b>")).to_contain_text("ACPlab11just now")
    await expect(rows.filter(has_text="between")).to_contain_text("A2A 0.3")
    await expect(page.locator("rect.errors").first).to_be_visible()
    await expect(page.locator("path.p95")).to_have_attribute("d", re.compile(r"M\d"))
    await expect(rows.filter(has_text="modern")).to_have_count(0)
    await page.get_by_label("Protocols").select_option("all")
    await expect(rows.filter(has_text="modern")).to_contain_text("A2A 1.0")


async def test_a_task_is_found_and_its_timeline_shows_markup_as_text(page, gateway):
    response = run_acp(gateway, f"say {MARKUP}", headers=caller("seeker"))
    await page.get_by_role("link", name="Tasks", exact=True).click()
    await page.get_by_label("Caller").fill("proxy:seeker ")
    await page.get_by_role("button", name="Search").click()
    await expect(page.locator("tbody tr")).to_have_count(1)
    await page.get_by_role("link", name=response.json()["run_id"]).click()
    await expect(page.locator(".output .content")).to_have_text(MARKUP)
    await expect(page.locator(".from-user .content")).to_have_text(f"say {MARKUP}")
    for header in ("x-mpl-request-hash", "x-mpl-sem-hash"):
        await expect(page.get_by_text(response.headers[header])).to_be_visible()


async def test_a_broken_contract_shows_its_report_and_error(page):
    await try_agent(page, "data {}", agent="orders")
    await page.get_by_role("link", name="Task details").click()
    await expect(page.locator(".timeline .problem")).to_contain_text("E-SCHEMA-FIDELITY")
    await expect(page.locator(".card", has=page.get_by_role("heading", name="Contract"))).to_contain_text(ORDER)


async def test_the_box_streams_and_answers_a_pause(page, a2a10_peer, marker):
    await try_agent(page, "ask")
    await expect(page.locator(".from-agent")).to_contain_text("what is your answer?")
    await page.get_by_label("Message").fill(f"hold {marker}")
    await page.get_by_role("button", name="Answer").click()
    await expect(page.locator(".output .content")).to_have_text("before")
    a2a10_peer.release(marker)
    await expect(page.locator(".output .content")).to_have_text("before after")
    await expect(page.get_by_role("button", name="Send")).to_be_enabled()


async def test_the_box_cancels(page, a2a10_peer, marker):
    await try_agent(page, f"sleep {marker}")
    await page.get_by_role("button", name="Cancel task").click()
    await expect(page.locator(".timeline .badge").last).to_have_text("canceled")
    assert a2a10_peer.cancels(marker) == 1


async def test_json_is_sent_and_shown_with_its_digits(page):
    await try_agent(page, '{"big": 12345678901234567890, "one": 1.0}', kind="JSON")
    await expect(page.locator(".from-user .content")).to_have_text('{ "big": 12345678901234567890, "one": 1.0 }')


async def test_a_file_is_saved_whole(page):
    await try_agent(page, "file")
    async with page.expect_download() as download:
        await page.get_by_role("button", name="Save").click()
    assert (await (await download.value).path()).read_bytes() == bytes(range(256))


async def test_an_agents_refusal_is_shown_and_keeps_the_token(page):
    await try_agent(page, "say hello", agent="guarded")
    await expect(page.get_by_role("alert")).to_contain_text("invalid_api_key")
    await page.reload()
    await expect(page.get_by_role("button", name="Send")).to_be_visible()


async def test_a_wrong_token_shows_nothing_and_asks_again(page, gateway):
    await page.goto(console_link(gateway.url, "wrong"))
    await expect(page.get_by_role("alert")).to_contain_text("did not accept")
    await expect(page.locator(".agent")).to_have_count(0)
    await page.get_by_label("Admin token").fill(f" {TOKEN} ")
    await page.keyboard.press("Enter")
    await expect(page.locator(".agent").first).to_be_visible()


async def test_it_follows_the_light_or_dark_of_the_system(page):
    for scheme, colour in (("light", "rgb(245, 246, 247)"), ("dark", "rgb(14, 17, 20)")):
        await page.emulate_media(color_scheme=scheme)
        await expect(page.locator("body")).to_have_css("background-color", colour)


async def test_only_its_own_files_are_served(gateway):
    index = http.get(f"{gateway.url}/console", follow_redirects=True)
    assert "default-src 'none'" in index.headers["content-security-policy"]
    assert http.get(f"{gateway.url}/console/..%2F__init__.py").status_code == 404
