// Amounts and times in everyday words.

const formats = [0, 1, 2, 3].map(
  (digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }),
);

export const number = (value, digits = 3) => formats[digits].format(value);

export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const percent = (fraction) => `${Math.round(100 * fraction)}%`;

function scaled(value, units) {
  const [scale, unit] = units.find(([least]) => value >= least) ?? units.at(-1);
  return `${number(value / scale, value >= 10 * scale ? 0 : 1)} ${unit}`;
}

export const size = (megabytes) =>
  scaled(megabytes, [
    [2 ** 20, "TB"],
    [1024, "GB"],
    [1, "MB"],
  ]);

export const duration = (seconds) =>
  scaled(Math.max(0, Math.round(seconds)), [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ]);

export const amount = (resource, value) =>
  resource === "mem" ? size(value) : counted(Number(value.toFixed(2)), resource.slice(0, -1));

/** The resources worth showing of a job, a host or a pool. */
export const mainResources = ({ gpus }) => (gpus ? ["cpus", "mem", "gpus"] : ["cpus", "mem"]);

export const amounts = (resources) =>
  mainResources(resources)
    .map((name) => amount(name, resources[name]))
    .join(", ");

export const clock = (time) => new Date(1000 * time).toLocaleTimeString("en-GB");

/** Swedish dates are ISO dates, in the reader's own time zone. */
export const moment = (time) => (time ? new Date(1000 * time).toLocaleString("sv") : "");

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
