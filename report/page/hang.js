// Who waits for whom: a box for each group of ranks, below those that it waits for.

function addShape(parent, tag, attributes) {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return parent.appendChild(shape);
}

// Straight up where it can go so. A cycle's last arrow goes round the side.
function addArrow(svg, waiter, awaited) {
  const edges = ({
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
  const [from, to] = [edges(waiter), edges(awaited)];
  const goesUp = to.bottom < from.top;
  const side = Math.max(from.right, to.right) + 48;
  const line = goesUp
    ? `M ${from.x} ${from.top} C ${from.x} ${from.top - 24} ${to.x} ${to.bottom + 32} ${to.x} ${to.bottom + 9}`
    : `M ${from.right} ${from.y - 6} C ${side} ${from.y - 6} ${side} ${to.y + 6} ${to.right + 9} ${to.y + 6}`;
  const head = goesUp
    ? `M ${to.x} ${to.bottom} l 6 10 h -12 z`
    : `M ${to.right} ${to.y + 6} l 10 6 v -12 z`;
  addShape(svg, "path", { class: "arrow", d: line });
  addShape(svg, "path", { class: "head", d: head });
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
    groups.forEach(({ awaited }, waiter) => {
      for (const index of awaited) addArrow(svg, boxes[waiter], boxes[index]);
    });
  };
  drawArrows();
  new ResizeObserver(drawArrows).observe(chain);
}
