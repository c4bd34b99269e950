// Amounts and times in everyday words.

const formats = [0, 1, 2, 3].map(
  (digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }),
);

export const number = (value, digits = 3) => formats[digits].format(value);

export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const percent = (fraction) => `${Math.round(100 * fraction)}%`;

const SIZES = [
  [2 ** 20, "TB"],
  [1024, "GB"],
  [1, "MB"],
];

const unitOf = (value, units) => units.find(([least]) => value >= least) ?? units.at(-1);

const rounded = (value) => number(value, value >= 10 ? 0 : 1);

function scaled(value, units) {
  const [scale, unit] = unitOf(value, units);
  return `${rounded(value / scale)} ${unit}`;
}

export const size = (megabytes) => scaled(megabytes, SIZES);

export const duration = (seconds) =>
  scaled(Math.max(0, Math.round(seconds)), [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ]);

export const amount = (resource, value) =>
  resource === "mem" ? size(value) : counted(Number(value.toFixed(3)), resource.slice(0, -1));

/** Such as "3 of 4", or for memory "0.5 of 4 GB". */
export function usedOf(resource, used, whole) {
  if (resource !== "mem") return `${number(used, 2)} of ${number(whole, 2)}`;
  const [scale] = unitOf(whole, SIZES);
  return `${rounded(used / scale)} of ${size(whole)}`;
}

export const TITLES = { cpus: "CPUs", mem: "Memory", gpus: "GPUs" };

/** The resources worth showing of a job, a host or a pool. */
export const mainResources = ({ gpus }) => (gpus ? ["cpus", "mem", "gpus"] : ["cpus", "mem"]);

export const amounts = (resources) =>
  mainResources(resources)
    .map((name) => amount(name, resources[name]))
    .join(", ");

/** A gang's are each member's. */
export function needs(job) {
  const unlike = new Set(job.pods?.map(({ resources }) => JSON.stringify(resources))).size > 1;
  return `${job.gang > 1 ? `${number(job.gang)} × ` : ""}${unlike ? "up to " : ""}${amounts(job)}`;
}

export const expectedIn = (seconds) =>
  seconds < 1 ? "any moment now" : `in about ${duration(seconds)}`;

export const clock = (time) => new Date(1000 * time).toLocaleTimeString("en-GB");

/** Swedish dates are ISO dates, in the reader's own time zone. */
export const moment = (time) => (time ? new Date(1000 * time).toLocaleString("sv") : "");

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Such as "1, 5-9", from numbers in order. */
export function ranges(numbers) {
  const runs = [];
  for (const value of numbers) {
    if (runs.at(-1)?.last === value - 1) runs.at(-1).last = value;
    else runs.push({ first: value, last: value });
  }
  return runs.map(({ first, last }) => (first === last ? first : `${first}-${last}`)).join(", ");
}
