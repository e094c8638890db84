// The flame graph, with its root on top.

const FLAME_ROW = 20;
// Of the graph's width. A narrower box is drawn only once zooming has widened it.
const LEAST_FLAME_SHARE = 0.0008;
const FLAME_COLOURS = { all: "#dfe3ea", frame: "#f6dfb8", op: "#a9c7ee" };

// From boxes in which each is followed by those inside it. Without frames, what was inside them
// moves up, and joins its like.
function flameTree(boxes, withFrames) {
  const root = { name: "all operations", kind: "all", ns: 0, children: new Map() };
  const parents = [root];
  for (const { name, kind, depth, category, gpu_total_ns: ns } of boxes) {
    const parent = parents[depth];
    if (depth === 0) root.ns += ns;
    if (kind === "frame" && !withFrames) {
      parents[depth + 1] = parent;
      continue;
    }
    const key = `${kind} ${name}`;
    if (!parent.children.has(key)) {
      parent.children.set(key, { name, kind, category, parent, ns: 0, children: new Map() });
    }
    parents[depth + 1] = parent.children.get(key);
    parents[depth + 1].ns += ns;
  }
  return root;
}

class FlameGraph {
  constructor(section, { flame: boxes, category_colours: categoryColours }) {
    this.categoryColours = categoryColours;
    if (boxes.some((box) => box.kind === "frame")) {
      const choice = addElement(addElement(section, "div", { className: "legend" }), "label");
      const withFrames = addElement(choice, "input", { type: "checkbox", checked: true });
      withFrames.onchange = () => this.show(flameTree(boxes, withFrames.checked));
      choice.append("with stacks");
    }
    this.area = addElement(addElement(section, "div", { className: "flame" }), "div");
    const shown = new Map(boxes.map((box) => [FlameGraph.meaningOf(box), this.colourOf(box)]));
    addLegend(
      section,
      [...shown].map(([label, colour]) => ({ label, colour })),
    );
    this.show(flameTree(boxes, true));
  }

  static meaningOf({ kind, category }) {
    if (kind === "range") return category ? `${category} range` : "range";
    return { all: "all ranks", frame: "function", op: "operation" }[kind];
  }

  colourOf({ kind, category }) {
    // Paler than in the traces, so that the names can be read.
    if (kind !== "range") return FLAME_COLOURS[kind];
    return Chart.helpers
      .color(this.categoryColours[category ?? "none"])
      .mix(Chart.helpers.color("white"), 0.6)
      .hexString();
  }

  show(root) {
    this.root = root;
    this.zoomTo(root);
  }

  zoomTo(focus) {
    const above = [];
    for (let node = focus.parent; node; node = node.parent) above.unshift(node);
    this.area.replaceChildren();
    document.getElementById("tooltip").hidden = true;
    above.forEach((node, row) => this.addBox(node, row, 0, 1).classList.add("above"));

    let rows = 0;
    const waiting = [{ node: focus, row: above.length, left: 0 }];
    while (waiting.length > 0) {
      const { node, row, left } = waiting.pop();
      this.addBox(node, row, left, node.ns / focus.ns);
      rows = Math.max(rows, row + 1);
      let next = left;
      for (const child of node.children.values()) {
        const share = child.ns / focus.ns;
        if (share >= LEAST_FLAME_SHARE) waiting.push({ node: child, row: row + 1, left: next });
        next += share;
      }
    }
    this.area.style.height = `${rows * FLAME_ROW}px`;
  }

  addBox(node, row, left, width) {
    const box = addElement(this.area, "button", { textContent: node.name, className: node.kind });
    Object.assign(box.style, {
      top: `${row * FLAME_ROW}px`,
      height: `${FLAME_ROW}px`,
      left: `${left * 100}%`,
      width: `${width * 100}%`,
      backgroundColor: this.colourOf(node),
    });
    box.onclick = () => this.zoomTo(node);
    const share = `${numberText((100 * node.ns) / this.root.ns)}%`;
    const amount = `${durationText(node.ns)} on the GPU, ${share}`;
    showTooltip(box, () => `${node.name}\n${FlameGraph.meaningOf(node)}: ${amount}`);
    return box;
  }
}

function drawFlame(section, data) {
  if (data.flame.length === 0) return;
  section.hidden = false;
  new FlameGraph(section, data);
}
