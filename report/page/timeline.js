// One step, with a row for each rank. Times are nanoseconds since the step began.

// Within a row of height 1.
const COMPUTE_LANE = { top: 0.08, bottom: 0.68 };
const OVERLAP_LANE = { top: 0.72, bottom: 0.92 };
const NARROWEST_WINDOW = 1000;
// Waiting that compute does not feel is paler than moving data.
const OVERLAPPED_WAIT_OPACITY = 0.4;

function launchOf([call, seq, arrival, waited, length, exposed, lastRank, launches], view) {
  const end = arrival + length;
  const { name, is_replay: isReplay, ...rest } = view.calls[call];
  // Compute stands still from `stop` to the end. The last rank arrives at `met`.
  const times = { arrival, met: arrival + waited, stop: end - exposed, end };
  return { ...rest, ...times, name, isReplay, seq, lastRank, launches };
}

function describeLaunch(launch, { rank }) {
  const { name, seq, bytes, comm, site, arrival, met, stop, end, lastRank, isReplay } = launch;
  const lines = [`${name}${isReplay ? "" : ` #${seq}`}, ${bytesText(bytes)}, on ${comm}`];
  if (site) lines.push(site);
  if (launch.launches > 1)
    lines.push(`with ${launch.launches - 1} shorter, whose times are included`);
  if (lastRank === null) {
    lines.push(`rank ${rank}: ${durationText(end - arrival)}, of waiting or transfer`);
  } else if (lastRank === rank) {
    lines.push(`rank ${rank} was the last to arrive`);
  } else {
    lines.push(`rank ${rank} waited ${durationText(met - arrival)} for rank ${lastRank}, the last`);
  }
  if (lastRank !== null) {
    lines.push(`${isReplay ? "kernels and transfers" : "transfer"}: ${durationText(end - met)}`);
  }
  if (!isReplay) {
    lines.push(
      stop < end ? `compute stood still for ${durationText(end - stop)}` : "wholly overlapped",
    );
  }
  return lines.join("\n");
}

class Timeline {
  constructor(section, { views, ranks }) {
    this.section = section;
    this.views = views;
    this.ranksInJob = ranks;
    this.rows = [];
    this.addControls();
    this.scope = addElement(section, "p", { className: "caption scope" });
    this.chart = addChart(section, {
      name: "Timeline",
      height: 200,
      x: axis("", (ns) => this.timeText(ns), { position: "top", ticks: { autoSkipPadding: 24 } }),
      y: axis("Rank", (middle) => this.rowAt(middle)?.rank ?? "others", {
        at: () => Array.from({ length: this.rowCount ?? 0 }, (_, row) => row + 0.5),
        min: 0,
        reverse: true,
        ticks: {
          autoSkip: false,
          color: ({ tick }) => themeColour(this.rowAt(tick?.value)?.is_blamed ? "bad" : "faint"),
          font: ({ tick }) => ({ weight: this.rowAt(tick?.value)?.is_blamed ? "bold" : "normal" }),
        },
      }),
      paint: (pen, chart) => this.view && this.paint(pen, chart.scales),
      describe: (time, row) => this.describe(time, row),
    });
    this.legend = addElement(section, "div");
    this.picked = addElement(section, "p", { className: "picked" });
    this.followPointer(this.chart.canvas);
    // The first finding's step, if there is one, is what the reader came for.
    this.show(
      Math.max(
        views.findIndex((view) => view.finding !== null),
        0,
      ),
    );
  }

  addControls() {
    const controls = addElement(this.section, "div", { className: "controls" });
    this.tabs = this.views.map(({ title }, index) =>
      addElement(controls, "button", { textContent: title, onclick: () => this.show(index) }),
    );
    const zooms = { "Zoom in": 0.5, "Zoom out": 2, "Whole step": Infinity };
    for (const [textContent, factor] of Object.entries(zooms)) {
      addElement(controls, "button", { textContent, className: "zoom" }).onclick = () =>
        this.zoom(factor, (this.from + this.until) / 2);
    }
  }

  followPointer(canvas) {
    const timeAt = (event) => this.chart.scales.x.getValueForPixel(event.offsetX);
    canvas.tabIndex = 0;
    canvas.addEventListener("wheel", (event) => {
      // Otherwise the page could not be scrolled past it.
      if (!event.ctrlKey && !event.metaKey && document.activeElement !== canvas) return;
      event.preventDefault();
      this.zoom(1.002 ** event.deltaY, timeAt(event));
      this.pan(event.deltaX / this.chart.chartArea.width);
    });
    canvas.ondblclick = (event) => this.zoom(0.25, timeAt(event));
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.heldAt = event.clientX;
      this.picked.textContent = describeAt(this.chart, event, (time, row) =>
        this.describe(time, row),
      );
    };
    canvas.addEventListener("pointermove", (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      this.pan((this.heldAt - event.clientX) / this.chart.chartArea.width);
      this.heldAt = event.clientX;
    });
  }

  show(index) {
    const view = (this.view = this.views[index]);
    this.tabs.forEach((tab, other) => (tab.ariaPressed = other === index));
    this.rows = view.rows.map((row) => ({
      ...row,
      launches: row.launches.map((launch) => launchOf(launch, view)),
    }));
    this.rowOfRank = new Map(this.rows.map(({ rank }, row) => [rank, row]));
    const leavesRows = view.path.some(([rank]) => !this.rowOfRank.has(rank));
    this.rowCount = this.rows.length + (leavesRows ? 1 : 0);
    const rowHeight = Math.min(Math.max(640 / this.rowCount, 14), 44);
    this.chart.canvas.parentElement.style.height = `${this.rowCount * rowHeight + 36}px`;
    this.chart.options.scales.y.max = this.rowCount;
    this.chart.resize();
    this.picked.textContent = "";
    this.explain();
    this.setWindow(0, view.length);
  }

  explain() {
    const { step, begins, length, is_inferred: isInferred } = this.view;
    const sentences = [
      `${step === null ? "These calls begin" : `Step ${step} begins`} ${begins} into the run, and`,
      `take${step === null ? "" : "s"} ${durationText(length)}.`,
    ];
    if (this.rows.length < this.ranksInJob) {
      sentences.push(
        `These are ${this.rows.length} of ${numberText(this.ranksInJob)} ranks: those concerned,`,
        "those longest on the critical path, and others from all over the job.",
      );
    }
    if (this.rows.some((row) => row.launches.some(({ launches }) => launches > 1))) {
      sentences.push("There are too many operations to draw, so neighbours are put together.");
    }
    if (isInferred) sentences.push("What compute waited for is inferred, and may be overstated.");
    sentences.push("Drag to pan. To zoom, double-click, or scroll after a click or with Ctrl.");
    this.scope.textContent = sentences.join(" ");

    const isUnsplit = (launch) => launch.isReplay || launch.lastRank === null;
    const hasUnsplit = this.rows.some((row) => row.launches.some(isUnsplit));
    const entries = [
      ...BUDGET_PARTS.map(({ colour, label }) => ({ colour: tintOf(colour, 1), label })),
      { colour: tintOf("overlap", 1), label: "overlapped transfer" },
      { colour: tintOf("overlap", OVERLAPPED_WAIT_OPACITY), label: "overlapped waiting" },
      ...(hasUnsplit
        ? [{ colour: tintOf("unsplit", 1), label: "graph replay, or not matched" }]
        : []),
      { colour: "linear-gradient(#0000 35%, var(--path) 0 65%, #0000 0)", label: "critical path" },
    ];
    this.legend.replaceChildren();
    addLegend(this.legend, entries);
  }

  rowAt(y) {
    return this.rows[Math.floor(y)];
  }

  // With as many digits as the zoom needs.
  timeText(ns) {
    const [unit, name] = this.view?.length >= 10e9 ? [1e9, "s"] : [1e6, "ms"];
    return `${Number((ns / unit).toFixed(7))} ${name}`;
  }

  setWindow(from, width) {
    this.from = Math.min(Math.max(from, 0), this.view.length - width);
    this.until = this.from + width;
    Object.assign(this.chart.options.scales.x, { min: this.from, max: this.until });
    this.chart.update();
  }

  // The time `about` stays where it is.
  zoom(factor, about) {
    const before = this.until - this.from;
    const width = Math.min(Math.max(before * factor, NARROWEST_WINDOW), this.view.length);
    this.setWindow(about - ((about - this.from) * width) / before, width);
  }

  pan(share) {
    const width = this.until - this.from;
    this.setWindow(this.from + share * width, width);
  }

  paint(pen, { x, y }) {
    const names = ["work", "wait", "transfer", "overlap", "unsplit"];
    const colours = Object.fromEntries(names.map((name) => [name, themeColour(name)]));
    pen.font = "12px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.rows.forEach(({ launches }, row) => {
      // Widths are not rounded up, so that many short operations take only their true share.
      const fill = (lane, colour, from, until, label) => {
        const left = x.getPixelForValue(Math.max(from, this.from));
        const width = x.getPixelForValue(Math.min(until, this.until)) - left;
        if (width <= 0) return;
        const top = Math.round(y.getPixelForValue(row + lane.top));
        const height = Math.round(y.getPixelForValue(row + lane.bottom)) - top;
        pen.fillStyle = colours[colour];
        pen.fillRect(left, top, width, height);
        if (label && height >= 13 && width > 40 && pen.measureText(label).width + 8 < width) {
          pen.fillStyle = colour === "transfer" ? themeColour("card") : "#14171c";
          pen.fillText(label, left + 4, top + height / 2);
        }
      };
      fill(COMPUTE_LANE, "work", 0, this.view.length);
      for (const { name, arrival, met, stop, end, lastRank, isReplay } of launches) {
        pen.globalAlpha = OVERLAPPED_WAIT_OPACITY;
        fill(OVERLAP_LANE, "overlap", arrival, Math.min(met, stop));
        pen.globalAlpha = 1;
        fill(OVERLAP_LANE, "overlap", met, stop);
        fill(COMPUTE_LANE, "wait", stop, met, `waits for rank ${lastRank}`);
        const colour = isReplay || lastRank === null ? "unsplit" : "transfer";
        fill(COMPUTE_LANE, colour, Math.max(met, stop), end, name);
      }
    });
    this.paintPath(pen, x, y);
  }

  // It runs along the top of a row, and so hides nothing.
  paintPath(pen, x, y) {
    pen.strokeStyle = themeColour("path");
    let before = null;
    for (const [rank, from, until] of this.view.path) {
      const level = y.getPixelForValue(
        (this.rowOfRank.get(rank) ?? this.rows.length) + COMPUTE_LANE.top,
      );
      const [left, right] = [from, until].map((ns) => x.getPixelForValue(ns));
      const stroke = (width, opacity, ...ends) => {
        Object.assign(pen, { lineWidth: width, globalAlpha: opacity });
        pen.stroke(new Path2D(`M ${ends.join(" ")}`));
      };
      // Between short legs, the joints would cover the rows.
      if (before?.until === from && right - left > 12)
        stroke(1, 0.6, left, before.level, left, level);
      stroke(3, 1, left, level + 1, right, level + 1);
      before = { until, level };
    }
  }

  describe(time, y) {
    const leg = this.view.path.find(([, from, until]) => from <= time && time <= until);
    const row = this.rowAt(y);
    if (!row) return leg ? `The critical path is on rank ${leg[0]}` : null;
    const onPath = leg?.[0] === row.rank ? "\non the critical path" : "";
    // A few pixels, so that the shortest can be pointed at too.
    const reach = (3 * (this.until - this.from)) / this.chart.chartArea.width;
    const isCompute = y % 1 < OVERLAP_LANE.top;
    const spanOf = ({ arrival, stop, end }) => (isCompute ? [stop, end] : [arrival, end]);
    let nearest = null;
    for (const launch of row.launches) {
      const [from, until] = spanOf(launch);
      const distance = Math.max(from - time, time - until, 0);
      // Of those that cover the point, the shortest.
      const rating = distance > 0 ? distance : -1 / (until - from);
      if (until > from && distance <= reach && !(nearest?.rating <= rating))
        nearest = { launch, rating };
    }
    if (nearest) return describeLaunch(nearest.launch, row) + onPath;
    const stops = row.launches.filter(({ stop, end }) => stop < end);
    const from = greatest(stops.map(({ end }) => (end <= time ? end : 0)));
    const until = Math.min(
      this.view.length,
      ...stops.map(({ stop }) => (stop >= time ? stop : Infinity)),
    );
    const host = row.host ? ` on ${row.host}` : "";
    return `rank ${row.rank}${host}: ${durationText(until - from)} of its own work${onPath}`;
  }
}

function drawTimeline(section, data) {
  if (data.views.length === 0) return;
  section.hidden = false;
  const timeline = new Timeline(section, data);
  for (const link of document.querySelectorAll(".finding [data-view]")) {
    link.addEventListener("click", () => timeline.show(Number(link.dataset.view)));
  }
}
