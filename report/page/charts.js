// The four charts.

const SERIES_COLOURS = [
  "#2563b8", "#e07b00", "#1d8a52", "#c2344d", "#7b52c2", "#0e8f9e", "#8a5a3c", "#c94fa8",
];
const OTHER_COLOUR = "#9aa3b2";
const warmColour = colourScale([[255, 250, 238], [253, 200, 120], [226, 88, 48], [122, 12, 32]]);
const coolColour = colourScale([[226, 238, 251], [106, 165, 222], [13, 52, 120]]);

function greatest(numbers) {
  return numbers.reduce((most, number) => Math.max(most, number ?? 0), 0);
}

function median(numbers) {
  return [...numbers].sort((left, right) => left - right)[Math.floor(numbers.length / 2)];
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// The label of a rank or a step belongs at the middle of its cell.
const middleOf = (index) => index + 0.5;
const indexText = (middle) => String(middle - 0.5);

function labelRanks(plot, ranks, blamedRanks) {
  const lineHeight = 13;
  const taken = [];
  const claim = (rank) => {
    const y = plot.y(middleOf(rank));
    const isFree = taken.every((other) => Math.abs(other - y) >= lineHeight);
    if (isFree) taken.push(y);
    return isFree;
  };
  for (const rank of blamedRanks.filter(claim)) plot.yLabel(middleOf(rank), `${rank} ▸`, "blamed");
  plot.yAxis("Rank", rankTicks(ranks, 16).filter(claim).map(middleOf), indexText);
}

function drawLateness(section, data) {
  const { late_ns: cells, ranks_per_row: ranksPerRow, column_ns: columnNs } = data.lateness;
  if (cells.length === 0) {
    sayWhyEmpty(section, "No collective was timed on all of its ranks, so none can be compared.");
    return;
  }
  // Without a floor, the jitter of a healthy run would fill the whole scale. But a straggler's
  // delay is spread over all of a step's collectives, and may be far below that floor.
  const harmless = data.steps ? data.steps.p50_ns / 20 : 1e6;
  const floor = greatest([data.late_ranks.length > 0 ? 1 : harmless, 2 * data.least_lateness_ns]);
  const darkest = Math.max(greatest(cells.flat()), floor);
  // The root keeps a chronic straggler visible beside one long pause.
  const colourOf = (ns) => (ns === null ? NOT_MEASURED : warmColour(Math.sqrt(ns / darkest)));

  const start = data.lateness.start_ns - data.start_ns;
  const end = start + columnNs * cells[0].length;
  const ranks = cells.length * ranksPerRow;
  const height = Math.min(Math.max(cells.length * 24, 96), 512);
  const plot = new Plot(section, { name: "Lateness", height, x: [start, end], y: [ranks, 0] });
  labelRanks(plot, data.ranks, data.late_ranks);
  plot.xAxis("Time since the first operation", roundTicks(start, end, 10), momentText);
  plot.heatMap(cells, colourOf, (row, column, ns) => {
    const when = momentText(Math.max(start + column * columnNs, 0));
    const where = `${ranksText(row, ranksPerRow, data.ranks)}, at ${when}`;
    if (ns === null) return `${where}\nnothing measured`;
    return `${where}\n${ns > 0 ? `${durationText(ns)} late on average` : "on time"}`;
  });

  const shades = [1 / 16, 1 / 4, 1 / 2, 1].map((share) => share * darkest);
  addLegend(section, [
    { colour: colourOf(0), label: "on time" },
    ...shades.map((ns) => ({ colour: colourOf(ns), label: `${durationText(ns)} late` })),
    { colour: NOT_MEASURED, label: "no collective measured" },
  ]);
  if (ranksPerRow > 1) {
    section.querySelector(".caption").append(` Each row shows the latest of ${ranksPerRow} ranks.`);
  }
}

function describeStep({ first, steps, duration_ns: ns, communicating_share: share }) {
  const name = steps > 1 ? `Mean of steps ${first}-${first + steps - 1}` : `Step ${first}`;
  const communicating = share === null ? "" : `, ${Math.round(share * 100)}% communicating`;
  return `${name}\n${durationText(ns)}${communicating}`;
}

function drawSteps(section, data) {
  const series = data.steps?.series ?? [];
  if (series.length === 0) {
    sayWhyEmpty(section, "No steps were found: the calls do not repeat often enough.");
    return;
  }
  const first = series[0].first;
  const end = series.at(-1).first + series.at(-1).steps;
  const longest = greatest(series.map((step) => step.duration_ns));
  // One long pause must not flatten all other steps.
  const top = Math.max(Math.min(longest, 5 * data.steps.p50_ns) * 1.08, 1);
  const plot = new Plot(section, { name: "Step times", height: 200, x: [first, end], y: [0, top] });
  plot.yAxis("Length", roundTicks(0, top, 5), durationText);
  plot.xAxis("Step", roundTicks(first, end - 1, 12, 1).map(middleOf), indexText);

  const colours = { communicating: SERIES_COLOURS[0], rest: "#b7c9e4", offScale: "#e0a04a" };
  const filled = series.length > 150 ? 1 : 0.85;
  for (const step of series) {
    const group = plot.add("g", { class: "step", "shape-rendering": "crispEdges" });
    const room = plot.x(step.first + step.steps) - plot.x(step.first);
    const x = plot.x(step.first) + (room * (1 - filled)) / 2;
    const addBar = (ns, fill) => {
      const y = plot.y(Math.min(ns, top));
      addShape(group, "rect", { x, y, width: room * filled, height: plot.height - y, fill });
    };
    if (step.duration_ns > top) {
      addBar(top, colours.offScale);
    } else {
      addBar(step.duration_ns, colours.rest);
      addBar(step.duration_ns * (step.communicating_share ?? 0), colours.communicating);
    }
    showTooltip(group, () => describeStep(step));
  }
  const offScale = {
    colour: colours.offScale,
    label: `off the scale, up to ${durationText(longest)}`,
  };
  addLegend(section, [
    { colour: colours.communicating, label: "communicating" },
    { colour: colours.rest, label: "the rest of the step" },
    ...(longest > top ? [offScale] : []),
  ]);
}

function seriesNameOf({ op, comm_size: ranks }) {
  // The two ends of a transfer have the same bandwidth, so one would hide the other.
  if (op === "Send" || op === "Recv") return "Send and Recv";
  return ranks === null ? op : `${op}, ${ranks} ${ranks === 1 ? "rank" : "ranks"}`;
}

function drawBandwidthSeries(plot, points, key, colour) {
  const xOf = (bytes) => plot.x(Math.log2(bytes));
  const bySize = [...groupBy(points, (point) => point.bytes)].sort(([a], [b]) => a - b);
  const corners = bySize.map(([bytes, same]) => {
    const typical = median(same.map((point) => point[key]));
    return `${xOf(bytes)},${plot.y(typical)}`;
  });
  plot.add("polyline", { class: "trend", points: corners.join(" "), stroke: colour });
  for (const point of points) {
    const place = { cx: xOf(point.bytes), cy: plot.y(point[key]) };
    const lines = [
      `${seriesNameOf(point)}, ${bytesText(point.bytes)}`,
      `${numberText(point[key])} GB/s over ${numberText(point.calls)} calls`,
      point.comm,
    ];
    const dot = plot.add("circle", { class: "dot", ...place, r: 5, fill: colour });
    showTooltip(dot, () => lines.join("\n"));
  }
}

function drawBandwidthPlot(parent, allPoints, key) {
  const powers = allPoints.map((point) => Math.log2(point.bytes));
  const low = Math.max(Math.ceil(Math.min(...powers)) - 1, 0);
  const high = Math.floor(Math.max(...powers)) + 1;
  const top = greatest(allPoints.map((point) => point[key])) * 1.1 || 1;
  const plot = new Plot(parent, { name: "Bandwidth", height: 260, x: [low, high], y: [0, top] });
  plot.yAxis("Bus bandwidth, GB/s", roundTicks(0, top, 5), numberText);
  plot.xAxis("Size", roundTicks(low, high, 12, 1), (power) => bytesText(2 ** power));

  const legend = new Map();
  [...groupBy(allPoints, seriesNameOf)].forEach(([name, points], index) => {
    const measured = points.filter((point) => point[key] !== null);
    const colour = SERIES_COLOURS[index] ?? OTHER_COLOUR;
    drawBandwidthSeries(plot, measured, key, colour);
    if (measured.length > 0) legend.set(colour, colour === OTHER_COLOUR ? "others" : name);
  });
  addLegend(parent, [...legend].map(([colour, label]) => ({ colour, label })));
}

function drawBandwidth(section, { bandwidths }) {
  if (bandwidths.length === 0) {
    sayWhyEmpty(section, "No call has both a size and a time on the GPU.");
    return;
  }
  const measures = [
    { key: "transfer_busbw_gbs", label: "over the transfer alone" },
    { key: "busbw_gbs", label: "over the whole call, waiting included" },
  ].filter(({ key }) => bandwidths.some((point) => point[key] !== null));
  const choices = addElement(section, "div", { className: "legend" });
  const holder = addElement(section, "div");
  for (const { key, label } of measures) {
    const choice = addElement(choices, "label");
    addElement(choice, "input", { type: "radio", name: "measure" }).onchange = () => {
      holder.replaceChildren();
      drawBandwidthPlot(holder, bandwidths, key);
    };
    choice.append(label);
  }
  choices.querySelector("input").click();
}

function drawMatrix(section, data) {
  const { bytes: cells, ranks_per_cell: ranksPerCell } = data.matrix;
  if (cells.length === 0) {
    sayWhyEmpty(section, "No call names its peer: NCCL chose all of this run's routes.");
    return;
  }
  const most = greatest(cells.flat());
  const colourOf = (bytes) => (bytes === 0 ? "white" : coolColour(Math.sqrt(bytes / most)));
  const ranks = cells.length * ranksPerCell;
  const side = Math.min(Math.max(cells.length * 40, 160), 512);
  const size = { width: side, height: side };
  const plot = new Plot(section, { name: "Bytes sent", ...size, x: [0, ranks], y: [ranks, 0] });
  const ticks = rankTicks(data.ranks, data.ranks > 16 ? 8 : 16).map(middleOf);
  plot.yAxis("From rank", ticks, indexText);
  plot.xAxis("To rank", ticks, indexText);
  plot.heatMap(cells, colourOf, (row, column, bytes) => {
    const [from, to] = [row, column].map((group) => ranksText(group, ranksPerCell, data.ranks));
    return `${from} to ${to}\n${bytesText(bytes)}`;
  });
  for (let index = 1; index < cells.length && cells.length <= 32; index++) {
    const at = plot.x(index * ranksPerCell);
    plot.add("path", { class: "grid", d: `M ${at} 0 V ${side} M 0 ${at} H ${side}` });
  }
  const shades = [0, 1 / 16, 1 / 4, 1 / 2, 1].map((share) => share * most);
  addLegend(section, shades.map((bytes) => ({ colour: colourOf(bytes), label: bytesText(bytes) })));
  if (ranksPerCell > 1) {
    section.querySelector(".caption").append(` Each cell sums ${ranksPerCell} ranks a side.`);
  }
}

const chartData = JSON.parse(document.getElementById("chart-data").textContent);
drawLateness(document.getElementById("lateness-chart"), chartData);
drawSteps(document.getElementById("steps-chart"), chartData);
drawBandwidth(document.getElementById("bandwidth-chart"), chartData);
drawMatrix(document.getElementById("matrix-chart"), chartData);
