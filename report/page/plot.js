// What the charts share. Text enters the page only as textContent, so names from the job stay text.

function addElement(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// One of the style sheet's, as the present light or dark scheme has it.
function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const chart of Object.values(Chart.instances)) chart.update();
});

// `describe` gives nothing where there is nothing to say.
function showTooltip(shape, describe) {
  const tooltip = document.getElementById("tooltip");
  shape.addEventListener("pointermove", (event) => {
    tooltip.textContent = describe(event) ?? "";
    tooltip.hidden = tooltip.textContent === "";
    const { clientWidth, clientHeight } = document.documentElement;
    const fitsBelow = event.clientY + tooltip.offsetHeight + 20 < clientHeight;
    tooltip.style.left = `${Math.min(event.clientX + 14, clientWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${event.clientY + (fitsBelow ? 14 : -14 - tooltip.offsetHeight)}px`;
  });
  shape.addEventListener("pointerleave", () => {
    tooltip.hidden = true;
  });
}

// Each colour is in CSS, so that it follows the scheme.
function addLegend(parent, entries) {
  const legend = addElement(parent, "div", { className: "legend" });
  for (const { colour, label } of entries) {
    const entry = addElement(legend, "span");
    addElement(entry, "span", { className: "swatch" }).style.background = colour;
    entry.append(label);
  }
  return legend;
}

function tintOf(name, opacity) {
  return `color-mix(in srgb, var(--${name}) ${100 * opacity}%, transparent)`;
}

// `at` gives the ticks' values where Chart.js should not choose them.
function axis(title, label, { at, ticks, ...options } = {}) {
  const faint = () => themeColour("faint");
  return {
    type: "linear",
    title: { display: title !== "", text: title, color: faint },
    ticks: { callback: label, color: faint, maxRotation: 0, includeBounds: false, ...ticks },
    grid: { color: () => themeColour("line"), drawBorder: false, drawOnChartArea: !at },
    afterBuildTicks(scale) {
      if (at) scale.ticks = at().map((value) => ({ value }));
    },
    ...options,
  };
}

// `paint(pen, chart)` draws within the axes. `describe(x, y, event)` gives a point's tooltip.
function addChart(parent, { name, height, type = "scatter", data, x, y, paint, describe }) {
  const holder = addElement(parent, "div", { className: "plot" });
  holder.style.height = `${height}px`;
  const canvas = addElement(holder, "canvas", { role: "img", ariaLabel: name });
  const painter = {
    id: "painter",
    afterDatasetsDraw(chart) {
      Chart.helpers.clipArea(chart.ctx, chart.chartArea);
      paint?.(chart.ctx, chart);
      Chart.helpers.unclipArea(chart.ctx);
    },
  };
  const chart = new Chart(canvas, {
    type,
    data,
    plugins: [painter],
    options: {
      scales: { x, y },
      animation: false,
      events: [],
      maintainAspectRatio: false,
      plugins: { legend: false, tooltip: false },
    },
  });
  showTooltip(canvas, (event) => describeAt(chart, event, describe));
  return chart;
}

function describeAt(chart, event, describe) {
  const { offsetX: x, offsetY: y } = event;
  const { left, right, top, bottom } = chart.chartArea;
  if (x < left || x >= right || y < top || y >= bottom) return null;
  return describe(chart.scales.x.getValueForPixel(x), chart.scales.y.getValueForPixel(y), event);
}

// Fills the axes with a grid. `shadeOf` gives a cell's colour by name and its opacity.
function paintCells(pen, { chartArea: area }, cells, shadeOf) {
  const [rows, columns] = [cells.length, cells[0].length];
  const edge = (from, length, index, count) => Math.round(from + (length * index) / count);
  const colours = new Map();
  cells.forEach((values, row) => {
    const [top, bottom] = [row, row + 1].map((at) => edge(area.top, area.height, at, rows));
    values.forEach((value, column) => {
      const [name, opacity] = shadeOf(value, row);
      if (!colours.has(name)) colours.set(name, themeColour(name));
      const [left, right] = [column, column + 1].map((at) =>
        edge(area.left, area.width, at, columns),
      );
      pen.fillStyle = colours.get(name);
      pen.globalAlpha = opacity;
      pen.fillRect(left, top, right - left, bottom - top);
    });
  });
  pen.globalAlpha = 1;
  pen.strokeStyle = themeColour("line");
  pen.strokeRect(area.left, area.top, area.width, area.height);
}
