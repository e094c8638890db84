// The charts of the whole run.

const SERIES_COLOURS = [
  "#3b7dd8",
  "#e07b00",
  "#1d9a5b",
  "#d2455e",
  "#8f66d6",
  "#12a0b0",
  "#a06e4d",
  "#c94fa8",
];
const OTHER_COLOUR = "#9aa3b2";
// The room that a chart's axes take above and below it.
const AXES_HEIGHT = 60;

function greatest(numbers) {
  return numbers.reduce((most, number) => Math.max(most, number ?? 0), 0);
}

// Each rank's label is at the middle of its cell, and ranks come in powers of two.
function rankAxis(title, ranks, ranksWithPadding, mostLabels, reverse) {
  const step = 2 ** Math.max(Math.ceil(Math.log2(ranks / mostLabels)), 0);
  const at = () =>
    Array.from({ length: Math.ceil(ranks / step) }, (_, index) => index * step + 0.5);
  return axis(title, (middle) => middle - 0.5, { at, min: 0, max: ranksWithPadding, reverse });
}

const BUDGET_PARTS = [
  { key: "work_ns", colour: "work", label: "work" },
  { key: "wait_ns", colour: "wait", label: "waiting for ranks" },
  { key: "transfer_ns", colour: "transfer", label: "exposed transfer" },
];

function drawSteps(section, { budgets, steps }) {
  const lengthOnly = ({ first, steps: count, duration_ns: ns }) => ({
    first,
    last: first + count - 1,
    step_ns: ns,
  });
  const series = budgets.length > 0 ? budgets : (steps?.series ?? []).map(lengthOnly);
  if (series.length < 3) return;
  section.hidden = false;
  const parts = budgets.length > 0 ? BUDGET_PARTS : [{ key: "step_ns", colour: "unsplit" }];
  const longest = greatest(series.map((item) => item.step_ns));
  // One long pause must not flatten all other steps.
  const top = Math.min(longest, 5 * steps.p50_ns);
  const room = series.length > 100 ? 1 : 0.85;
  addChart(section, {
    name: "The step over the run",
    height: 260,
    type: "bar",
    data: {
      labels: series.map((item) => item.first),
      datasets: parts.map(({ key, colour }) => ({
        data: series.map((item) => item[key] * Math.min(top / item.step_ns, 1)),
        backgroundColor: () => themeColour(colour),
        categoryPercentage: room,
        barPercentage: 1,
      })),
    },
    x: axis("Step", (index) => series[index].first, {
      type: "category",
      stacked: true,
      grid: { display: false },
      ticks: { autoSkipPadding: 24 },
    }),
    y: axis("", durationText, {
      stacked: true,
      min: 0,
      max: top * 1.05,
      ticks: { maxTicksLimit: 6 },
    }),
    describe(index) {
      const item = series[index];
      if (!item) return null;
      const { first, last } = item;
      const name = last === first ? `Step ${first}` : `Mean of steps ${first}-${last}`;
      const lines = parts
        .filter((part) => part.label)
        .map(({ key, label }) => `${label}: ${durationText(item[key])}`);
      if (item.sampled === 0) lines.push("divided like the nearest sampled step");
      return [`${name}: ${durationText(item.step_ns)}`, ...lines].join("\n");
    },
  });
  const caption = section.querySelector(".caption");
  if (budgets.length > 0) {
    addLegend(
      section,
      parts.map(({ colour, label }) => ({ colour: tintOf(colour, 1), label })),
    );
    caption.append("Where each step's time goes, as a mean over the ranks.");
    if (budgets.some((item) => item.sampled <= item.last - item.first)) {
      const sampled = budgets.reduce((sum, item) => sum + item.sampled, 0);
      caption.append(
        ` All lengths are measured, but the parts only in a sample of ${numberText(sampled)} steps.`,
        " The others are divided like the nearest of those.",
      );
    }
  } else {
    caption.append("Each step's length.");
  }
  if (longest > top)
    caption.append(` The longest, ${durationText(longest)}, is scaled down to fit.`);
}

function drawLateness(section, data) {
  const { late_ns: cells, ranks_per_row: ranksPerRow, column_ns: columnNs } = data.lateness;
  const blamedRows = new Set(data.late_ranks.map((rank) => Math.floor(rank / ranksPerRow)));
  const step = data.steps?.p50_ns ?? 0;
  const latest = greatest(cells.flat());
  // Where it costs nothing, it is only noise.
  if ((blamedRows.size === 0 && !data.is_uneven) || latest <= 2 * data.least_lateness_ns) return;
  section.hidden = false;
  // A straggler's delay is spread over all of a step's collectives, so it sets its own scale.
  const darkest =
    greatest([...blamedRows].flatMap((row) => cells[row] ?? [])) || Math.max(latest, step);
  const start = data.lateness.start_ns - data.start_ns;
  const ranks = cells.length * ranksPerRow;
  const shadeOf = (ns, row) => [blamedRows.has(row) ? "bad" : "faint", Math.min(ns / darkest, 1)];
  addChart(section, {
    name: "Lateness",
    height: Math.min(Math.max(cells.length * 24, 96), 512) + AXES_HEIGHT,
    x: axis("Time since the first operation", momentText, {
      min: start,
      max: start + columnNs * cells[0].length,
      grid: { display: false },
    }),
    y: rankAxis("Rank", data.ranks, ranks, 16, true),
    paint: (pen, chart) => paintCells(pen, chart, cells, shadeOf),
    describe(time, rank) {
      const row = Math.floor(rank / ranksPerRow);
      const ns = cells[row][Math.floor((time - start) / columnNs)] ?? null;
      const where = `${ranksText(row, ranksPerRow, data.ranks)}, at ${durationText(Math.max(time, 0))}`;
      if (ns === null) return `${where}\nno collective measured`;
      return `${where}\n${ns > 0 ? `${durationText(ns)} late on average` : "on time"}`;
    },
  });
  const hue = blamedRows.size > 0 ? "bad" : "faint";
  const label = (share) => `${durationText(share * darkest)} late`;
  addLegend(
    section,
    [1 / 4, 1 / 2, 1].map((share) => ({ colour: tintOf(hue, share), label: label(share) })),
  );
  if (ranksPerRow > 1) {
    section.querySelector(".caption").append(` Each row shows the latest of ${ranksPerRow} ranks.`);
  }
}

function seriesNameOf({ op, comm_size: ranks }) {
  // The two ends of a transfer have the same bandwidth, so one would hide the other.
  if (op === "Send" || op === "Recv") return "Send and Recv";
  return ranks === null ? op : `${op}, ${ranks} ${ranks === 1 ? "rank" : "ranks"}`;
}

function drawBandwidth(section, { bandwidths }) {
  // The tables say as much of a few dots, and of a single size.
  if (bandwidths.length < 4 || new Set(bandwidths.map((point) => point.bytes)).size < 2) return;
  section.hidden = false;
  const names = [...new Set(bandwidths.map(seriesNameOf))];
  const colourOf = (name) => SERIES_COLOURS[names.indexOf(name)] ?? OTHER_COLOUR;
  const choices = addElement(section, "div", { className: "legend" });
  const chart = addChart(section, {
    name: "Bandwidth",
    height: 300,
    x: axis("Size", (power) => bytesText(2 ** power), { grace: 1, ticks: { precision: 0 } }),
    y: axis("Bus bandwidth, GB/s", numberText, { min: 0, grace: "10%" }),
    describe(_size, _bandwidth, event) {
      const [dot] = chart.getElementsAtEventForMode(event, "nearest", { intersect: true });
      if (!dot) return null;
      const { y, point } = chart.data.datasets[dot.datasetIndex].data[dot.index];
      return [
        `${seriesNameOf(point)}, ${bytesText(point.bytes)}`,
        `${numberText(y)} GB/s over ${numberText(point.calls)} calls`,
        point.comm,
      ].join("\n");
    },
  });
  const legend = new Map(names.map((name) => [colourOf(name), name]));
  if (legend.has(OTHER_COLOUR)) legend.set(OTHER_COLOUR, "others");
  addLegend(
    section,
    [...legend].map(([colour, label]) => ({ colour, label })),
  );

  const measures = [
    { key: "transfer_busbw_gbs", label: "over the transfer alone" },
    { key: "busbw_gbs", label: "over the whole call, waiting included" },
  ].filter(({ key }) => bandwidths.some((point) => point[key] !== null));
  for (const { key, label } of measures) {
    const choice = addElement(choices, "label");
    addElement(choice, "input", { type: "radio", name: "measure" }).onchange = () => {
      chart.data.datasets = names.map((name) => ({
        data: bandwidths
          .filter((point) => point[key] !== null && seriesNameOf(point) === name)
          .map((point) => ({ x: Math.log2(point.bytes), y: point[key], point })),
        backgroundColor: colourOf(name),
        pointRadius: 5,
      }));
      chart.update();
    };
    choice.append(label);
  }
  choices.querySelector("input").click();
}

function drawMatrix(section, data) {
  const { bytes: cells, ranks_per_cell: ranksPerCell } = data.matrix;
  const most = greatest(cells.flat());
  if (most === 0) return;
  section.hidden = false;
  const ranks = cells.length * ranksPerCell;
  const side = Math.min(Math.max(cells.length * 40, 160), 512) + AXES_HEIGHT;
  const opacityOf = (bytes) => Math.sqrt(bytes / most);
  const frame = addElement(section, "div");
  frame.style.maxWidth = `${side}px`;
  addChart(frame, {
    name: "Bytes sent",
    height: side,
    x: rankAxis("To rank", data.ranks, ranks, 8, false),
    y: rankAxis("From rank", data.ranks, ranks, 8, true),
    paint: (pen, chart) => paintCells(pen, chart, cells, (bytes) => ["transfer", opacityOf(bytes)]),
    describe(to, from) {
      const [row, column] = [from, to].map((rank) => Math.floor(rank / ranksPerCell));
      const ends = [row, column].map((group) => ranksText(group, ranksPerCell, data.ranks));
      return `${ends.join(" to ")}\n${bytesText(cells[row][column])}`;
    },
  });
  const shades = [1 / 16, 1 / 4, 1 / 2, 1].map((share) => share * most);
  addLegend(
    section,
    shades.map((bytes) => ({
      colour: tintOf("transfer", opacityOf(bytes)),
      label: bytesText(bytes),
    })),
  );
  if (ranksPerCell > 1) {
    section.querySelector(".caption").append(` Each cell sums ${ranksPerCell} ranks a side.`);
  }
}
