// Sorting, filtering and paging. Without scripts, the tables simply show all of their rows.

const FIRST_ROWS = 16;
const naturalOrder = new Intl.Collator("en", { numeric: true });

function compareCells(left, right, direction) {
  // Unknown values go last in either direction.
  if (left.textContent === "" || right.textContent === "") {
    return (left.textContent === "") - (right.textContent === "");
  }
  if ("value" in left.dataset && "value" in right.dataset) {
    return direction * (left.dataset.value - right.dataset.value);
  }
  return direction * naturalOrder.compare(left.textContent, right.textContent);
}

class SortableTable {
  constructor(section) {
    this.body = section.querySelector("tbody");
    this.rows = [...this.body.rows];
    this.headings = [...section.querySelectorAll("th")];
    this.limit = FIRST_ROWS;
    for (const heading of this.headings) heading.onclick = () => this.sortBy(heading);
    if (this.rows.length > FIRST_ROWS) this.addControls(section);
    this.show();
  }

  addControls(section) {
    const controls = addElement(section, "div", { className: "controls" });
    this.filter = addElement(controls, "input", { type: "search", placeholder: "Filter rows" });
    this.filter.oninput = () => this.show();
    this.count = addElement(controls, "span");
    this.more = addElement(controls, "button", { textContent: "Show more" });
    this.more.onclick = () => {
      this.limit *= 4;
      this.show();
    };
  }

  sortBy(heading) {
    // The first click puts the greatest numbers, or the first names, on top.
    const ascending = heading.ariaSort
      ? heading.ariaSort === "descending"
      : heading.classList.contains("text");
    for (const other of this.headings) other.ariaSort = null;
    heading.ariaSort = ascending ? "ascending" : "descending";
    const column = heading.cellIndex;
    const direction = ascending ? 1 : -1;
    this.rows.sort((one, other) => compareCells(one.cells[column], other.cells[column], direction));
    this.show();
  }

  show() {
    const wanted = this.filter?.value.toLowerCase() ?? "";
    const matches = (cell) => cell.textContent.toLowerCase().includes(wanted);
    const matching = this.rows.filter((row) => [...row.cells].some(matches));
    const shown = matching.slice(0, this.limit);
    this.body.replaceChildren(...shown);
    if (this.filter) {
      this.count.textContent = `${numberText(shown.length)} of ${numberText(matching.length)} rows`;
      this.more.hidden = shown.length === matching.length;
    }
  }
}
