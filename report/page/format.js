// Numbers as the text report writes them.

function numberText(value) {
  if (Math.abs(value) >= 100) return Math.round(value).toLocaleString("en");
  return String(Number(value.toPrecision(3)));
}

function durationText(ns) {
  const units = [
    { from: 7200e9, length: 3600e9, name: "h" },
    { from: 120e9, length: 60e9, name: "min" },
    { from: 1e9, length: 1e9, name: "s" },
    { from: 1e6, length: 1e6, name: "ms" },
    { from: 1e3, length: 1e3, name: "µs" },
  ];
  const unit = units.find(({ from }) => Math.abs(ns) >= from);
  if (unit) return `${numberText(ns / unit.length)} ${unit.name}`;
  return ns === 0 ? "0" : `${Math.round(ns)} ns`;
}

// In seconds, as `nccltap export --from` takes it.
function momentText(ns) {
  return `${Number((ns / 1e9).toFixed(6))} s`;
}

function bytesText(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${numberText(bytes / 1024 ** power)} ${units[power]}`;
}

// One of the groups into which a large job's ranks are put together.
function ranksText(group, ranksPerGroup, ranksInJob) {
  const first = group * ranksPerGroup;
  const last = Math.min(first + ranksPerGroup, ranksInJob) - 1;
  return last > first ? `ranks ${first}-${last}` : `rank ${first}`;
}
