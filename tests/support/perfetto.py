"""Opens a trace in the real Perfetto UI, and asks its trace processor what arrived.

Perfetto imports most broken traces without complaint. So count the rows that you expect in
`slice`, `flow` and `counter`, and require `problems()` to be empty.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.support import browser, tools

TIMEOUT_S = 120

# Integers travel as text: JavaScript's numbers would round nanosecond timestamps.
QUERY_SCRIPT = """
const result = await window.app.trace.engine.tryQuery(arguments[0]);
if (!result.ok) return {error: String(result.error)};
const columns = result.value.columns();
const encode = (value) => typeof value === "bigint" ? {integer: String(value)} : value;
const rows = [];
for (const row = result.value.iter({}); row.valid(); row.next())
  rows.push(columns.map((column) => encode(row.get(column))));
return {columns, rows};
"""

OUTCOME_SCRIPT = """
const dialog = document.querySelector(".pf-modal-dialog");
if (dialog) return {error: dialog.innerText};
return window.app.trace && !window.app.isLoadingTrace ? {error: null} : null;
"""

# These statistics count what went well. Any other that is not zero counts something ignored.
HARMLESS_STATISTICS = ("guess_trace_type_duration_ns", "parse_trace_duration_ns")


class PerfettoError(Exception):
    pass


class Perfetto:
    def __init__(self, driver: webdriver.Chrome, port: int) -> None:
        self._driver = driver
        # `testing` switches analytics off. Naming a page keeps this build of the UI from
        # fetching a trace of its own accord.
        self._url = f"http://127.0.0.1:{port}/?testing=1#!/flags"
        driver.set_script_timeout(TIMEOUT_S)

    def open(self, trace: Path) -> None:
        """Loads the trace, in place of any earlier one."""
        self._driver.get("about:blank")
        self._driver.get(self._url)
        wait = WebDriverWait(self._driver, TIMEOUT_S, poll_frequency=0.1)
        chooser = wait.until(lambda page: page.find_element(By.CSS_SELECTOR, "input.trace_file"))
        chooser.send_keys(str(trace.resolve(strict=True)))
        outcome = wait.until(lambda page: page.execute_script(OUTCOME_SCRIPT))
        if outcome["error"] is not None:
            raise PerfettoError(f"Perfetto cannot open {trace}: {outcome['error']}")

    def query(self, sql: str) -> list[dict[str, Any]]:
        result = self._driver.execute_script(QUERY_SCRIPT, sql)
        if "error" in result:
            raise PerfettoError(result["error"])
        return [
            dict(zip(result["columns"], map(_decode, row), strict=True)) for row in result["rows"]
        ]

    def value(self, sql: str) -> Any:
        """The result of a query that has one row and one column."""
        (row,) = self.query(sql)
        (value,) = row.values()
        return value

    def problems(self) -> dict[str, int]:
        """How often the import dropped or distorted something, by kind."""
        statistics = self.query("select name, value from stats where value != 0")
        counts = {
            row["name"]: row["value"]
            for row in statistics
            if row["name"] not in HARMLESS_STATISTICS
        }
        counts["slices_outlasting_their_parent"] = self.value(
            "select count(*) from slice child join slice parent on child.parent_id = parent.id"
            " where child.ts + child.dur > parent.ts + parent.dur"
        )
        counts["slices_without_an_end"] = self.value("select count(*) from slice where dur < 0")
        return {name: count for name, count in counts.items() if count}

    def screenshot(self, png: Path) -> None:
        """Saves a picture of the timeline, with all of its tracks unfolded."""
        self._driver.execute_script(
            "window.app.commands.runCommand('dev.perfetto.ExpandAllGroups');"
            "await window.waitForPerfettoIdle();"
        )
        png.write_bytes(self._driver.get_screenshot_as_png())


@contextmanager
def start_perfetto() -> Iterator[Perfetto]:
    with browser.serve(tools.perfetto_ui()) as port, browser.chromium([port]) as driver:
        yield Perfetto(driver, port)


def _decode(cell: Any) -> Any:
    return int(cell["integer"]) if isinstance(cell, dict) else cell
