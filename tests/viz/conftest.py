"""Real browsers and a real service, on loopback. A test is skipped where its browser is absent."""

import base64
import itertools
import json
import re
import shutil
import signal
import subprocess
import sys
import time
import zlib

import numpy as np
import pytest

IS_IDLE = "document.querySelector('#panel:not([aria-busy=true]) h2') !== null"


@pytest.fixture(scope="session")
def unpack():
    """Reads back a page's data, or an answer of the service. With `raw`, it gives the inflated bytes."""

    def unpack(page, raw=False):
        text = page if isinstance(page, str) else re.search(r'id="data"[^>]*>([^<]*)<', page.html)[1]
        packed = zlib.decompress(base64.b64decode(text))
        start = 8 + int.from_bytes(packed[:8], "little")

        def revive(value):
            if "$array" in value:
                kind, offset, shape = value["$array"]
                return np.frombuffer(packed, kind, int(np.prod(shape)), start + offset).reshape(shape)
            if value.keys() == {"data", "lengths"}:
                return [part.tobytes().decode() for part in np.split(value["data"], value["lengths"].cumsum())[:-1]]
            return value

        return packed if raw else json.loads(packed[8:start], object_hook=revive)

    return unpack


@pytest.fixture(scope="module")
def serve():
    """Starts `fedsom serve` for a saved map, and gives its address."""
    pytest.importorskip("fastapi")
    services = []

    def serve(map_file):
        command = [sys.executable, "-m", "fedsom", "serve", str(map_file)]
        services.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return services[-1].stdout.readline().strip()

    yield serve
    for service in services:
        service.send_signal(signal.SIGINT)
        service.communicate()


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("The explorer's tests need chromium on the PATH.")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--disable-background-networking"], timeout=0)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a file or an address. The test fails if the page throws, opens a dialog or asks elsewhere for more."""
    context = browser.new_context(viewport={"width": 1366, "height": 768}, has_touch=True)
    context.set_default_timeout(120_000)
    problems = []

    def visit(place, fragment="", ready="#panel:not([aria-busy=true]) h2"):
        address = place if isinstance(place, str) else place.as_uri()
        allowed = (address.partition("?")[0], "data:", "blob:")
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(allowed) or problems.append(request.url))
        page.goto(f"{address}#{fragment}")
        page.locator(f"{ready}, #summary:has-text('cannot be shown')").first.wait_for()
        return page

    yield visit
    context.close()
    assert not problems


class Tab:
    """What a test may do in either browser. Input is real: it goes in at a point of the window."""

    def wait_for(self, condition):
        deadline = time.monotonic() + 120
        while not self.evaluate(f"Boolean({condition})"):
            assert time.monotonic() < deadline, f"{condition} never held. The page says: {self.text('body')[:2000]}"
            time.sleep(0.02)

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")

    def wait_for_title(self, title):
        self.wait_for(f"{IS_IDLE} && document.querySelector('#panel h2').textContent === {json.dumps(title)}")

    def press(self, selector, text="", touch=False):
        """The first element that holds the text."""
        find = (
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            f".find((each) => each.textContent.includes({json.dumps(text)}))"
        )
        self.wait_for(find)
        self.evaluate(f"{find}.scrollIntoView({{block: 'center'}})")
        box = self.evaluate(f"{find}.getBoundingClientRect().toJSON()")
        self.press_at(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, touch)

    def press_node(self, node, touch=False):
        self.evaluate("$('map').scrollIntoView({block: 'nearest'})")
        at = self.evaluate(f"new DOMPoint(...centreOf({node})).matrixTransform($('map').getScreenCTM()).toJSON()")
        self.press_at(at["x"], at["y"], touch)

    def is_on_screen(self, selector):
        box = self.evaluate(f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()")
        return box["top"] >= 0 and box["bottom"] <= self.evaluate("innerHeight")


class ChromiumTab(Tab):
    def __init__(self, visit):
        self._visit = visit

    def open(self, address, fragment="", size=(1366, 768)):
        self._page = self._visit(address, fragment)
        self._page.set_viewport_size({"width": size[0], "height": size[1]})

    def evaluate(self, expression):
        return self._page.evaluate(expression)

    def press_at(self, x, y, touch):
        (self._page.touchscreen.tap if touch else self._page.mouse.click)(x, y)

    def type(self, text):
        self._page.keyboard.type(text)

    def go_back(self):
        self._page.go_back()

    def choose_file(self, path):
        self._page.set_input_files("#file", path)


class FirefoxTab(Tab):
    """Over WebDriver BiDi, which Firefox speaks without a driver program."""

    def __init__(self, send):
        self._send = send
        self.context = send("browsingContext.create", type="tab")["context"]

    def open(self, address, fragment="", size=(1366, 768)):
        self._send("browsingContext.setViewport", context=self.context, viewport={"width": size[0], "height": size[1]})
        self._send("browsingContext.navigate", context=self.context, url=f"{address}#{fragment}", wait="complete")
        self.wait_for(IS_IDLE)

    def evaluate(self, expression):
        script = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        answer = self._send("script.evaluate", expression=script, target={"context": self.context}, awaitPromise=True)
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def press_at(self, x, y, touch):
        kind = "touch" if touch else "mouse"
        steps = [{"type": "pointerMove", "x": round(x), "y": round(y)}]
        steps += [{"type": step, "button": 0} for step in ("pointerDown", "pointerUp")]
        self._perform({"type": "pointer", "id": kind, "parameters": {"pointerType": kind}, "actions": steps})

    def type(self, text):
        keys = text.replace("\n", "\ue007")
        steps = [{"type": step, "value": key} for key in keys for step in ("keyDown", "keyUp")]
        self._perform({"type": "key", "id": "keyboard", "actions": steps})

    def go_back(self):
        self._send("browsingContext.traverseHistory", context=self.context, delta=-1)

    def choose_file(self, path):
        locator = {"type": "css", "value": "#file"}
        (node,) = self._send("browsingContext.locateNodes", context=self.context, locator=locator)["nodes"]
        self._send("input.setFiles", context=self.context, element={"sharedId": node["sharedId"]}, files=[str(path)])

    def _perform(self, source):
        self._send("input.performActions", context=self.context, actions=[source])


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """A function that sends Firefox a BiDi command, and gives its result."""
    client = pytest.importorskip("websockets.sync.client")
    if (program := shutil.which("firefox-esr") or shutil.which("firefox")) is None:
        pytest.skip("These tests need firefox on the PATH.")
    profile = tmp_path_factory.mktemp("firefox")
    command = [program, "--headless", "--no-remote", "--profile", str(profile), "--remote-debugging-port", "0"]
    with (profile / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        while not (address := re.search(r"ws://127\.0\.0\.1:\d+(?=\s)", (profile / "log").read_text())):
            assert process.poll() is None, (profile / "log").read_text()
            time.sleep(0.05)
        with client.connect(f"{address[0]}/session", max_size=None, open_timeout=120, ping_interval=None) as socket:
            numbers = itertools.count(1)

            def send(method, **parameters):
                number = next(numbers)
                socket.send(json.dumps({"id": number, "method": method, "params": parameters}))
                while (answer := json.loads(socket.recv(timeout=240))).get("id") != number:
                    pass
                assert answer["type"] == "success", answer["message"]
                return answer["result"]

            send("session.new", capabilities={})
            yield send
    finally:
        process.terminate()
        process.wait()


@pytest.fixture(params=["chromium", "firefox"])
def tab(request):
    if request.param == "chromium":
        yield ChromiumTab(request.getfixturevalue("visit"))
        return
    send = request.getfixturevalue("firefox")
    tab = FirefoxTab(send)
    yield tab
    send("browsingContext.close", context=tab.context)
