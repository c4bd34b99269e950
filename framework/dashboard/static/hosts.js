// Each host's packing as a picture, and a map of the whole pool to find one's way by.

import { html, svg } from "./dom.js";
import { amount, amounts, counted, mainResources, moment, number } from "./format.js";
import { address, get } from "./server.js";
import {
  badge,
  card,
  colourOf,
  empty,
  filters,
  jobAddress,
  key,
  legend,
  muted,
  swatch,
  textField,
} from "./widgets.js";

const [COLUMNS, PAGE_SIZE, CELL] = [8, 48, 7];
const shade = (strength) => `color-mix(in srgb, var(--accent) ${strength}%, var(--track))`;
const BANDS = [
  { label: "not ready", colour: "var(--backfill)", holds: (fill) => fill === null },
  { label: "idle", colour: shade(0), holds: (fill) => fill === 0 },
  { label: "under 50%", colour: shade(30), holds: (fill) => fill < 50 },
  { label: "under 90%", colour: shade(62), holds: (fill) => fill < 90 },
  { label: "full", colour: shade(100), holds: () => true },
];

export async function hostsPage(place) {
  const { page, search } = place.parameters;
  const { fills, offset, hosts } = await get("/ui/hosts", {
    pool: place.pool.name,
    search,
    page,
    size: PAGE_SIZE,
  });
  const paged = fills.length > PAGE_SIZE;
  const range = paged ? `${number(offset + 1)} to ${number(offset + hosts.length)} of ` : "";
  return [
    filters(
      textField(place, "search", "Name, status or rack=r1"),
      range,
      counted(fills.length, "host"),
    ),
    paged &&
      card(
        "Map",
        legend(BANDS.map(({ colour, label }) => key(colour, label))),
        map(place, fills, offset),
      ),
    card("Hosts", null, hostPictures(hosts)),
  ];
}

export function hostPictures(hosts) {
  if (!hosts.length) return empty("No hosts.");
  const users = [...new Set(hosts.flatMap(({ tasks }) => tasks.map(({ user }) => user)))].sort();
  const distinct = new Set(users.map(colourOf)).size === users.length;
  const owners = distinct
    ? users.map((user) => html("span", {}, swatch(user), user))
    : html("span", {}, "Some owners share a colour: point at a task to see whose it is.");
  return [
    html("div", { class: "hosts" }, hosts.map(picture)),
    legend(
      owners,
      key("var(--muted)", "backfilled", "hatched"),
      key("var(--track)", "not used by us"),
    ),
  ];
}

function picture(host) {
  // Backfilled tasks go last, beside the free space that reclaiming them would add to.
  const tasks = host.tasks.toSorted(
    (a, b) => a.backfilled - b.backfilled || a.user.localeCompare(b.user),
  );
  const attributes = host.attributes.map((pair) => pair.join("=")).join("\n");
  return html(
    "div",
    { class: "host" },
    html(
      "div",
      { title: attributes },
      html("strong", {}, host.name),
      " ",
      host.status !== "ready" && badge(host.status),
      host.unavailable_at && muted(` maintenance from ${moment(host.unavailable_at)}`),
    ),
    mainResources(host.size).map((name) => [
      html("small", {}, name),
      html(
        "div",
        { class: "packing" },
        tasks.map((task) => segment(task, task.resources[name] / host.size[name])),
      ),
      html("small", {}, amount(name, host.size[name])),
    ]),
  );
}

const segment = (task, fraction) =>
  fraction > 0 &&
  html("a", {
    href: jobAddress(task.job_id),
    class: task.backfilled && "hatched",
    style: `${colourOf(task.user)}; width: ${100 * fraction}%`,
    title: `${task.user}: ${amounts(task.resources)}${task.backfilled ? ", backfilled" : ""}`,
    tabindex: -1,
  });

/** One block for each page, drawn as one path for each band, so thousands of hosts stay cheap. */
function map({ parameters }, fills, offset) {
  const blocks = [];
  for (let first = 0; first < fills.length; first += PAGE_SIZE) {
    const cells = BANDS.map(() => "");
    fills.slice(first, first + PAGE_SIZE).forEach((fill, index) => {
      const corner = `M${CELL * (index % COLUMNS)} ${CELL * Math.floor(index / COLUMNS)}`;
      cells[BANDS.findIndex(({ holds }) => holds(fill))] +=
        `${corner}h${CELL - 1}v${CELL - 1}h${1 - CELL}z`;
    });
    blocks.push(
      html(
        "a",
        {
          href: address("#/hosts", { ...parameters, page: first / PAGE_SIZE }),
          title: `Hosts from number ${number(first + 1)}`,
          "aria-current": first === offset && "true",
        },
        svg(
          "svg",
          { width: CELL * COLUMNS - 1, height: (CELL * PAGE_SIZE) / COLUMNS - 1 },
          cells.map(
            (d, band) => d !== "" && svg("path", { d, style: `--colour: ${BANDS[band].colour}` }),
          ),
        ),
      ),
    );
  }
  return html("div", { class: "map" }, blocks);
}
