// A chart with nothing to show leaves its section hidden.

const pageData = JSON.parse(document.getElementById("chart-data").textContent);
const drawers = {
  hang: drawHang,
  timeline: drawTimeline,
  "steps-chart": drawSteps,
  "lateness-chart": drawLateness,
  "flame-chart": drawFlame,
  "bandwidth-chart": drawBandwidth,
  "matrix-chart": drawMatrix,
};
for (const [id, draw] of Object.entries(drawers)) draw(document.getElementById(id), pageData);
for (const section of document.querySelectorAll("section.table")) new SortableTable(section);

for (const finding of document.querySelectorAll(".finding")) {
  for (const part of finding.querySelectorAll("h3, p")) {
    part.addEventListener("click", ({ target }) => {
      // Selecting its text must not scroll it away.
      if (target.tagName !== "A" && getSelection().isCollapsed) finding.querySelector("a")?.click();
    });
  }
}
