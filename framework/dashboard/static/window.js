// The window over time. The scale is logarithmic, so each halving is one equal step down.

import { svg } from "./dom.js";
import { clock, number } from "./format.js";
import { now } from "./server.js";
import { empty, key, legend } from "./widgets.js";

export const SPANS = new Map([
  ["1m", 60],
  ["10m", 600],
  ["1h", 3600],
  ["1d", 86400],
]);

const [WIDEST, HEIGHT] = [760, 190];
const [LEFT, TOP, BOTTOM] = [42, 10, HEIGHT - 34];

export function windowChart(cycles, pool, span) {
  if (!cycles.length) return empty("No cycle has run yet.");
  // Drawn no wider than it is shown, or on a phone its labels would shrink with it.
  const width = Math.min(WIDEST, innerWidth - 60);
  const right = width - 6;
  const end = Math.max(now(), cycles.at(-1).time);
  const start = Math.min(Math.max(end - span, cycles[0].time), end - 1);
  const x = (time) =>
    (LEFT + ((right - LEFT) * Math.max(0, time - start)) / (end - start)).toFixed(1);
  const y = (size) =>
    BOTTOM - ((BOTTOM - TOP) * Math.log(size)) / Math.log(Math.max(pool.window_max, 2));

  const recent = cycles.filter(({ time }) => time >= start);
  const before = cycles.findLast(({ time }) => time < start);
  const steps = recent.map((cycle) => `H${x(cycle.time)}V${y(cycle.next_window)}`).join("");
  const line = `M${LEFT} ${y(before?.next_window ?? recent[0].window)}${steps}H${right}V${y(pool.window)}`;
  const dots = recent
    .filter((cycle) => cycle.head_placed)
    .map((cycle) => `M${x(cycle.time)} ${y(cycle.window)}h0`);
  const ticks = recent
    .filter((cycle) => cycle.backfilled)
    .map((cycle) => `M${x(cycle.time)} ${BOTTOM + 7}v8`);
  const label = `The window is ${pool.window} of ${pool.window_max}`;
  return [
    svg(
      "svg",
      { class: "chart", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label },
      levels(pool.window_max).map((size) => [
        svg("path", { class: "grid", d: `M${LEFT} ${y(size)}H${right}` }),
        svg("text", { x: LEFT - 8, y: y(size) + 4, "text-anchor": "end" }, number(size)),
      ]),
      ["start", "middle", "end"].map((anchor, index) => {
        const time = start + (index * (end - start)) / 2;
        return svg("text", { x: x(time), y: HEIGHT - 3, "text-anchor": anchor }, clock(time));
      }),
      svg("path", { class: "line", d: line }),
      svg("path", { class: "placed", d: dots.join("") }),
      svg("path", { class: "backfills", d: ticks.join("") }),
    ),
    legend(
      key("var(--accent)", "how many jobs a cycle may try"),
      key("var(--good)", "head placed"),
      key("var(--backfill)", "jobs backfilled"),
    ),
  ];
}

/** Powers of ten that leave room for the largest size's own label. */
function levels(largest) {
  const sizes = [];
  for (let size = 1; 2 * size <= largest; size *= 10) sizes.push(size);
  return [...sizes, largest];
}
