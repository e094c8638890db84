// Who waits for whom: a box for each group of ranks, below those that it waits for.

function addShape(parent, tag, attributes) {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return parent.appendChild(shape);
}

// From edge to edge between neighbouring rows. Others go round the side, behind any box there.
function addArrow(svg, waiter, awaited, rowsDown) {
  const edgesOf = ({
    offsetLeft: left,
    offsetTop: top,
    offsetWidth: width,
    offsetHeight: height,
  }) => ({
    top,
    bottom: top + height,
    right: left + width,
    x: left + width / 2,
    y: top + height / 2,
  });
  const [from, to] = [waiter, awaited].map(edgesOf);
  // Each end is a point, and the direction in which the line leaves its box there.
  let ends = [
    [from.right, from.y - 8, 1, 0],
    [to.right, to.y + 8, 1, 0],
  ];
  if (rowsDown === -1)
    ends = [
      [from.x, from.top, 0, -1],
      [to.x, to.bottom, 0, 1],
    ];
  if (rowsDown === 1)
    ends = [
      [from.x + 40, from.bottom, 0, 1],
      [to.x + 40, to.top, 0, -1],
    ];
  if (rowsDown === 0 && waiter !== awaited)
    ends = [
      [from.x - 40, from.top, 0, -1],
      [to.x + 40, to.top, 0, -1],
    ];
  const out = ([x, y, dx, dy], length, aside = 0) =>
    `${x + dx * length + dy * aside} ${y + dy * length + dx * aside}`;
  const [start, end] = ends;
  addShape(svg, "path", {
    class: "arrow",
    d: `M ${out(start, 0)} C ${out(start, 30)} ${out(end, 36)} ${out(end, 9)}`,
  });
  addShape(svg, "path", {
    class: "head",
    d: `M ${out(end, 0)} L ${out(end, 10, 6)} ${out(end, 10, -6)} z`,
  });
}

function drawHang(section, { wait_chain: groups }) {
  if (groups.length === 0) return;
  section.hidden = false;
  const chain = addElement(section, "div", { className: "chain" });
  const levels = [];
  const boxes = groups.map((group) => {
    levels[group.depth] ??= addElement(chain, "div");
    const box = addElement(levels[group.depth], "div", { className: "group" });
    box.classList.toggle("blamed", group.is_blamed);
    addElement(box, "strong", { textContent: group.who, title: group.ranks });
    addElement(box, "span", { textContent: group.standing });
    addElement(box, "code", { textContent: group.place });
    return box;
  });
  const svg = addShape(chain, "svg", {});
  const drawArrows = () => {
    svg.replaceChildren();
    groups.forEach(({ awaited, depth }, waiter) => {
      // Of those that a group waits for, the ones nearest the origin say enough.
      const above = awaited.filter((index) => groups[index].depth < depth);
      for (const index of above.length > 0 ? above : awaited) {
        addArrow(svg, boxes[waiter], boxes[index], groups[index].depth - depth);
      }
    });
  };
  drawArrows();
  new ResizeObserver(drawArrows).observe(chain);
}
