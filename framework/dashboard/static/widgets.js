// The pieces that several pages share.

import { html } from "./dom.js";
import { address } from "./server.js";

const PALETTE = [
  "#4e79e8",
  "#1fae96",
  "#e8833a",
  "#9a6be0",
  "#e0608e",
  "#6faf3c",
  "#3aaed8",
  "#c9a227",
  "#a9745a",
  "#7d8aa5",
];
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
const [COMMAND_CHARACTERS, KEPT_END] = [200, 10];
const colours = new Map();

/** The style that gives an element a user's colour, which is theirs for as long as the tab lives. */
export function colourOf(user) {
  if (!colours.has(user)) colours.set(user, PALETTE[colours.size % PALETTE.length]);
  return `--colour: ${colours.get(user)}`;
}

export const link = (page, parameters, ...content) =>
  html("a", { href: address(`#/${page}`, parameters) }, content);

export const jobAddress = (id) => address("#/job", { id });

/** Its name, an id that someone chose, its command if the reader may see it, or its short id. */
function titleOf({ id, name, command }) {
  const line = command?.trim().split("\n")[0].slice(0, COMMAND_CHARACTERS);
  return name || (UUID.test(id) ? line || id.slice(0, 8) : id);
}

export const jobName = (job) =>
  Number.isInteger(job.array_index) ? `${titleOf(job)} [${job.array_index}]` : titleOf(job);

/** That of the group of this job. If nobody named the group, its member's name serves. */
export const groupName = ({ group: { id, name }, ...member }) =>
  titleOf({ id, name, command: member.name || member.command });

/** Text that gives way in the middle when there is no room, since names often differ at the end. */
export function squeezed(text) {
  const letters = [...text];
  if (letters.length < 2 * KEPT_END) return text;
  const parts = [letters.slice(0, -KEPT_END), letters.slice(-KEPT_END)];
  return html(
    "span",
    { class: "squeezed", title: text },
    parts.map((part) => html("span", {}, part.join(""))),
  );
}

export const jobLink = (job) =>
  html(
    "a",
    { href: jobAddress(job.id), title: job.id, "aria-label": jobName(job) },
    squeezed(jobName(job)),
  );

export const groupLink = (id, user, name = id) =>
  html(
    "a",
    { href: address("#/group", { id, user }), title: id, "aria-label": name },
    squeezed(name),
  );

export const hostLink = (name, pool) =>
  html(
    "a",
    { href: address("#/hosts", { pool, search: name }), "aria-label": name },
    squeezed(name),
  );

export const swatch = (user) => html("span", { class: "swatch", style: colourOf(user) });

export const userLink = (user) => link("jobs", { user }, swatch(user), user);

export const badge = (word, text = word) => html("span", { class: `badge ${word}` }, text);

export const muted = (...content) => html("span", { class: "muted" }, content);

export const empty = (text) => html("p", { class: "empty" }, text);

export const card = (title, aside, ...content) =>
  html(
    "section",
    { class: "card", "aria-label": title, "data-key": title },
    html("header", {}, html("h2", {}, title), aside),
    content,
  );

export const row = (...cards) => html("div", { class: "row" }, cards);

/**
 * `columns` maps each heading to a function from an item and its index to the cell's content.
 * `keyOf` tells the items apart, so that a row keeps the focus when it moves.
 */
export function table(items, keyOf, columns, ifEmpty) {
  if (!items.length) return empty(ifEmpty);
  const cells = (item, index) =>
    Object.entries(columns).map(([heading, content]) =>
      html("td", { "data-heading": heading }, content(item, index)),
    );
  return html(
    "table",
    {},
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        Object.keys(columns).map((name) => html("th", {}, name)),
      ),
    ),
    html(
      "tbody",
      {},
      items.map((item, index) => html("tr", { "data-key": keyOf(item) }, cells(item, index))),
    ),
  );
}

/** Terms and their values, without those that have none. */
export const facts = (values) =>
  html(
    "dl",
    {},
    Object.entries(values)
      .filter(([, value]) => value && value.length !== 0)
      .map(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]),
  );

export const bullets = (items) =>
  items.length > 0 &&
  html(
    "ul",
    {},
    items.map((item) => html("li", {}, item)),
  );

export const meter = (fraction, { style, mark } = {}) =>
  html(
    "div",
    { class: "meter", style },
    html("div", { style: `width: ${100 * fraction}%` }),
    mark !== undefined && html("i", { style: `left: ${100 * mark}%` }),
  );

export const key = (colour, text, pattern = "") =>
  html(
    "span",
    {},
    html("span", { class: `swatch ${pattern}`, style: `--colour: ${colour}` }),
    text,
  );

export const legend = (...keys) => html("div", { class: "legend" }, keys);

/** Links that each set one parameter of the page, given as `[value, label]`. */
export const tabs = ({ page, parameters }, name, choices, current) =>
  html(
    "nav",
    { "aria-label": name },
    choices.map(([value, label]) =>
      html(
        "a",
        {
          href: address(`#/${page}`, { ...parameters, [name]: value }),
          "aria-current": value === current && "true",
        },
        label,
      ),
    ),
  );

/** A form whose fields become the page's parameters. */
export const filters = (fields, ...outcome) =>
  html("form", { class: "filters" }, fields, html("button", {}, "Filter"), muted(outcome));

export const textField = ({ parameters }, name, hint) =>
  html("input", { name, value: parameters[name], placeholder: hint, "aria-label": hint });
