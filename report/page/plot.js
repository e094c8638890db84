// What the charts share. Text enters the page only as textContent, so names from the job stay text.

const PAGE_WIDTH = 1040;
const MARGIN = { left: 84, right: 30, top: 12, bottom: 46 };
const NOT_MEASURED = "#dfe3ea";

function addElement(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function addShape(parent, tag, attributes, text = "") {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return parent.appendChild(shape);
}

function showTooltip(shape, describe) {
  const tooltip = document.getElementById("tooltip");
  shape.addEventListener("pointermove", (event) => {
    tooltip.textContent = describe(event);
    tooltip.hidden = false;
    const room = document.documentElement.clientWidth - tooltip.offsetWidth - 8;
    tooltip.style.left = `${Math.min(event.clientX + 14, room)}px`;
    tooltip.style.top = `${event.clientY + 14}px`;
  });
  shape.addEventListener("pointerleave", () => {
    tooltip.hidden = true;
  });
}

function addLegend(parent, entries) {
  const legend = addElement(parent, "div", { className: "legend" });
  for (const { colour, label } of entries) {
    const entry = addElement(legend, "span");
    addElement(entry, "span", { className: "swatch" }).style.background = colour;
    entry.append(label);
  }
}

function sayWhyEmpty(section, reason) {
  section.classList.add("empty");
  section.querySelector(".caption").textContent = reason;
}

// Round numbers from `low` to `high`: about `count` of them, and whole ones at least.
function roundTicks(low, high, count, leastStep = 0) {
  const rough = Math.max((high - low) / count, leastStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
  const ticks = [];
  for (let index = Math.ceil(low / step); index * step <= high; index++) ticks.push(index * step);
  return ticks;
}

// Ranks come in powers of two.
function rankTicks(ranks, count) {
  const step = 2 ** Math.max(Math.ceil(Math.log2(ranks / count)), 0);
  return Array.from({ length: Math.ceil(ranks / step) }, (_, index) => index * step);
}

// A colour for each value from 0 to 1, between the given [red, green, blue] stops.
function colourScale(stops) {
  return (share) => {
    const place = Math.min(Math.max(share, 0), 1) * (stops.length - 1);
    const lower = Math.min(Math.floor(place), stops.length - 2);
    const mix = (channel, index) => channel + (stops[lower + 1][index] - channel) * (place - lower);
    return `rgb(${stops[lower].map(mix).map(Math.round).join(" ")})`;
  };
}

// A frame with axes. `x` is [left, right] and `y` is [bottom, top], in the data's units.
class Plot {
  constructor(parent, { name, height, width = PAGE_WIDTH - MARGIN.left - MARGIN.right, x, y }) {
    const fullHeight = height + MARGIN.top + MARGIN.bottom;
    const svg = addShape(parent, "svg", {
      viewBox: `0 0 ${PAGE_WIDTH} ${fullHeight}`,
      role: "img",
      "aria-label": name,
    });
    this.area = addShape(svg, "g", { transform: `translate(${MARGIN.left} ${MARGIN.top})` });
    this.width = width;
    this.height = height;
    this.x = (value) => ((value - x[0]) / (x[1] - x[0])) * width;
    this.y = (value) => (1 - (value - y[0]) / (y[1] - y[0])) * height;
  }

  add(tag, attributes, text) {
    return addShape(this.area, tag, attributes, text);
  }

  xAxis(title, ticks, label) {
    const { width, height } = this;
    this.add("line", { class: "frame", x1: 0, x2: width, y1: height, y2: height });
    for (const tick of ticks) {
      const x = this.x(tick);
      this.add("line", { class: "frame", x1: x, x2: x, y1: height, y2: height + 4 });
      this.add("text", { x, y: height + 18, "text-anchor": "middle" }, label(tick));
    }
    this.add("text", { x: width / 2, y: height + 38, "text-anchor": "middle" }, title);
  }

  yAxis(title, ticks, label) {
    for (const tick of ticks) {
      const y = this.y(tick);
      this.add("line", { class: "grid", x1: 0, x2: this.width, y1: y, y2: y });
      this.yLabel(tick, label(tick));
    }
    const transform = `translate(${14 - MARGIN.left} ${this.height / 2}) rotate(-90)`;
    this.add("text", { transform, "text-anchor": "middle" }, title);
  }

  yLabel(value, text, className = "") {
    const place = { x: -8, y: this.y(value) + 4, "text-anchor": "end" };
    this.add("text", { class: className, ...place }, text);
  }

  // Fills the frame with a grid, as one image: 65,536 shapes would make the page crawl.
  heatMap(cells, colourOf, describe) {
    const canvas = document.createElement("canvas");
    canvas.width = cells[0].length;
    canvas.height = cells.length;
    const pen = canvas.getContext("2d");
    cells.forEach((values, row) => {
      values.forEach((value, column) => {
        pen.fillStyle = colourOf(value);
        pen.fillRect(column, row, 1, 1);
      });
    });
    const size = { width: this.width, height: this.height };
    const href = canvas.toDataURL();
    const image = this.add("image", { ...size, href, preserveAspectRatio: "none" });
    this.add("rect", { class: "frame", ...size });

    const indexAt = (share, count) => Math.min(Math.max(Math.floor(share * count), 0), count - 1);
    showTooltip(image, (event) => {
      const box = image.getBoundingClientRect();
      const row = indexAt((event.clientY - box.top) / box.height, canvas.height);
      const column = indexAt((event.clientX - box.left) / box.width, canvas.width);
      return describe(row, column, cells[row][column]);
    });
  }
}
