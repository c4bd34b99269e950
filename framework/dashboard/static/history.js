// A pool over the last day or week: how full it was, who used it, and how long jobs waited.

import { html, svg } from "./dom.js";
import { TITLES, counted, duration, mainResources, moment, number, percent } from "./format.js";
import { get } from "./server.js";
import { card, colourOf, key, legend, meter, muted, table, tabs, userLink } from "./widgets.js";

const HOUR = 3600;
/** For each span, its hours, and how many of them lie between two labels. */
const SPANS = new Map([
  ["day", { hours: 24, step: 6 }],
  ["week", { hours: 168, step: 24 }],
]);
const WEEKDAYS = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"];
const WAIT_SCALES = [10, 60, 240, 1200, ...[1, 4, 12, 48, 240].map((hours) => hours * HOUR)];
const [WIDEST, HEIGHT] = [1350, 190];
const [LEFT, TOP, BOTTOM] = [52, 10, HEIGHT - 22];
const [LONGEST, MEAN] = ["color-mix(in srgb, var(--accent) 25%, transparent)", "var(--accent)"];
const OTHERS = "color-mix(in srgb, var(--muted) 55%, var(--card))";

const styleOf = ({ name }) => (name === null ? `--colour: ${OTHERS}` : colourOf(name));
const sum = (values) => values.reduce((a, b) => a + b, 0);

export async function historyPage(place) {
  const { pool, parameters } = place;
  const resources = mainResources(pool.size);
  const resource = resources.includes(parameters.resource) ? parameters.resource : "cpus";
  const span = SPANS.has(parameters.span) ? parameters.span : "day";
  const { hours, step } = SPANS.get(span);
  const { start, consumers, waits } = await get("/ui/history", { pool: pool.name, hours, resource });
  const axis = { start, hours, step };
  const spans = [...SPANS.keys()].map((name) => [name, `Last ${name}`]);
  const titles = resources.map((name) => [name, TITLES[name]]);
  return [
    html(
      "div",
      { class: "filters" },
      tabs(place, "span", spans, span),
      tabs(place, "resource", titles, resource),
    ),
    card("How full it was", muted("The mean of each hour"), fillChart(axis, consumers)),
    card("Who used it", null, consumerTable(consumers, resource)),
    card("How long jobs waited", muted("By the hour of their first launch"), waitChart(axis, waits)),
  ];
}

function fillChart(axis, consumers) {
  const bars = Array.from({ length: axis.hours }, (_, hour) => {
    const present = consumers.filter(({ fills }) => fills[hour]);
    const shares = present.map(({ name, fills }) => `${name ?? "others"} ${percent(fills[hour])}`);
    const parts = present.map((each) => [each.fills[hour], styleOf(each)]);
    const fill = sum(parts.map(([part]) => part));
    return { parts, fill, text: [`${percent(fill)} full`, ...shares].join("\n") };
  });
  const label = `At most ${percent(Math.max(...bars.map(({ fill }) => fill)))} full`;
  return barChart(axis, bars, { top: 1, format: percent, label });
}

function waitChart(axis, waits) {
  const bars = waits.map(({ jobs, mean, longest }) => ({
    parts: [
      [mean, `--colour: ${MEAN}`],
      [longest - mean, `--colour: ${LONGEST}`],
    ],
    text: `${counted(jobs, "job")}\nmean ${duration(mean)}\nlongest ${duration(longest)}`,
  }));
  const most = Math.max(...waits.map(({ longest }) => longest));
  const top = WAIT_SCALES.find((scale) => scale >= most) ?? most;
  return [
    barChart(axis, bars, { top, format: duration, label: `At most ${duration(most)}` }),
    legend(key(MEAN, "mean"), key(LONGEST, "longest")),
  ];
}

/** One bar an hour, each with `parts` to stack, as `[value, style]`, and a `text` to hover over. */
function barChart({ start, hours, step }, bars, { top, format, label }) {
  const width = Math.min(WIDEST, innerWidth - 60);
  const pitch = (width - LEFT) / hours;
  const y = (value) => BOTTOM - (BOTTOM - TOP) * Math.min(1, value / top);
  const box = (hour, low, high, more, ...content) => {
    const place = { x: LEFT + hour * pitch, y: y(high), height: y(low) - y(high) };
    return svg("rect", { ...place, width: 0.88 * pitch, ...more }, content);
  };
  const bar = ({ parts, text }, hour) => {
    const time = start + hour * HOUR;
    const [date, timeOfDay] = moment(time).slice(0, -3).split(" ");
    const local = new Date(1000 * time);
    const tick = step < 24 ? timeOfDay : WEEKDAYS[local.getDay()];
    let below = 0;
    return [
      parts.map(([value, style]) => value > 0 && box(hour, below, (below += value), { style })),
      box(hour, 0, top, { class: "hour" }, svg("title", {}, `${date} ${timeOfDay}\n${text}`)),
      local.getHours() % step === 0 && svg("text", { x: LEFT + hour * pitch, y: HEIGHT - 4 }, tick),
    ];
  };
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label },
    [0, top / 2, top].map((level) => [
      svg("path", { class: "grid", d: `M${LEFT} ${y(level)}H${width}` }),
      svg("text", { x: LEFT - 8, y: y(level) + 4, "text-anchor": "end" }, format(level)),
    ]),
    bars.map(bar),
  );
}

function consumerTable(consumers, resource) {
  const all = sum(consumers.map(({ hours }) => hours)) || 1;
  const [unit, scale] = resource === "mem" ? ["GB", 1024] : [resource.slice(0, -1), 1];
  const columns = {
    User: ({ name }) => (name === null ? key(OTHERS, "All others") : userLink(name)),
    "Part of all use": (each) => meter(each.hours / all, { style: styleOf(each) }),
    Used: ({ hours }) => `${number(hours / scale, 1)} ${unit} hours`,
    "Jobs started": ({ jobs }) => number(jobs),
    "Mean wait": ({ jobs, mean_wait }) => jobs > 0 && duration(mean_wait),
    "Longest wait": ({ jobs, longest_wait }) => jobs > 0 && duration(longest_wait),
  };
  return table(consumers, ({ name }) => name ?? "", columns, "Nothing ran in this time.");
}
