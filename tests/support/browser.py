"""Headless Chromium, cut off from everything but the servers that a test starts for it."""

import functools
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from selenium import webdriver

from tests.support import tools

FLAGS = (
    "--headless",
    "--window-size=1600,1000",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
)


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serve(folder: Path) -> Iterator[int]:
    """Serves the folder on a free port of 127.0.0.1, and gives that port."""
    handler = functools.partial(_QuietHandler, directory=str(folder))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def chromium(ports: Sequence[int] = ()) -> Iterator[webdriver.Chrome]:
    """A browser that can open files, and reach the given ports of 127.0.0.1."""
    # Pages probe other loopback ports too: Perfetto looks for a trace processor on 9001.
    rules = [f"MAP 127.0.0.1:{port} 127.0.0.1:{port}" for port in ports] + ["MAP * ~NOTFOUND"]

    options = webdriver.ChromeOptions()
    options.binary_location = str(tools.chromium())
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (*FLAGS, f"--host-resolver-rules={', '.join(rules)}"):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium refuses to start as root without it.

    # Naming the driver keeps Selenium from downloading one.
    service = webdriver.ChromeService(executable_path=str(tools.chromedriver()))
    with webdriver.Chrome(options=options, service=service) as driver:
        yield driver
