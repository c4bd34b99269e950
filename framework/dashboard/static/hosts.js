// Each host's packing as a picture, and a map of the whole pool to find one's way by.

import { hostActions } from "./actions.js";
import { html, svg } from "./dom.js";
import { amounts, counted, moment, number, usedOf } from "./format.js";
import { guardEnd } from "./queue.js";
import { address, get } from "./server.js";
import {
  badge,
  card,
  colourOf,
  empty,
  filters,
  jobAddress,
  jobLink,
  jobName,
  key,
  legend,
  muted,
  squeezed,
  swatch,
  textField,
} from "./widgets.js";

const [COLUMNS, PAGE_SIZE, CELL] = [8, 48, 7];
const LISTED_TASKS = 4;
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
    card("Hosts", null, hostPictures(hosts, place.identity.operator)),
  ];
}

export function hostPictures(hosts, withActions = false) {
  if (!hosts.length) return empty("No hosts.");
  const users = [...new Set(hosts.flatMap(({ tasks }) => tasks.map(({ job }) => job.user)))].sort();
  const distinct = new Set(users.map(colourOf)).size === users.length;
  const owners = distinct
    ? users.map((user) => html("span", {}, swatch(user), user))
    : html("span", {}, "Some owners share a colour: point at a task to see whose it is.");
  return [
    html(
      "div",
      { class: "hosts" },
      hosts.map((host) => picture(host, withActions)),
    ),
    legend(
      owners,
      key("var(--muted)", "backfilled", "hatched"),
      key("var(--track)", "not used by us"),
    ),
  ];
}

function picture(host, withActions) {
  // Backfilled tasks go last, beside the free space that reclaiming them would add to.
  const tasks = host.tasks.toSorted(
    (a, b) => a.backfilled - b.backfilled || a.job.user.localeCompare(b.job.user),
  );
  const attributes = host.attributes.map((pair) => pair.join("=")).join("\n");
  return html(
    "div",
    { class: "host", role: "group", "aria-label": host.name, "data-key": host.name },
    html(
      "header",
      {},
      html("strong", { title: attributes }, squeezed(host.name)),
      host.status !== "ready" && badge(host.status),
      withActions && hostActions(host),
    ),
    bars(host).map((resource) => bar(resource, tasks)),
    notes(host),
    taskList(tasks),
  );
}

/** Each with how much there is, and how much of it a task holds. */
function bars({ size, devices, plain_gpus }) {
  const whole = (name) => ({ name, size: size[name], held: ({ resources }) => resources[name] });
  const device = (index) => ({
    name: `gpu${index}`,
    size: 1,
    held: (task) => (task.devices.includes(index) ? Math.min(task.resources.gpus, 1) : 0),
  });
  const plain = {
    name: "gpus",
    size: plain_gpus,
    held: (task) => (task.devices.length ? 0 : task.resources.gpus),
  };
  return [whole("cpus"), whole("mem"), ...devices.map(device), ...(plain_gpus ? [plain] : [])];
}

function bar({ name, size, held }, tasks) {
  const used = tasks.reduce((sum, task) => sum + held(task), 0);
  return [
    html("small", {}, name),
    html(
      "div",
      { class: "packing", "aria-hidden": "true" },
      tasks.map((task) => segment(task, held(task) / size)),
    ),
    html("small", {}, usedOf(name, used, size)),
  ];
}

const rank = ({ member }) => (member === null ? "" : ` #${member}`);

const taskSummary = (task) =>
  `${task.job.user}: ${amounts(task.resources)}${task.backfilled ? ", backfilled" : ""}`;

/** For the mouse. The keyboard has the list below, where each task stands once. */
const segment = (task, fraction) =>
  fraction > 0 &&
  html("a", {
    href: jobAddress(task.job.id),
    class: task.backfilled && "hatched",
    style: `${colourOf(task.job.user)}; width: ${100 * fraction}%`,
    title: `${jobName(task.job)}${rank(task)}\n${taskSummary(task)}`,
    tabindex: -1,
  });

function notes({ status, cordon_reason, unavailable_at, guard }) {
  const note = (...content) => html("p", { class: "muted" }, content);
  return [
    cordon_reason !== "" && note(`${["cordoned", "draining"].includes(status) ? "Cordoned" : "Closed"}: ${cordon_reason}`),
    unavailable_at && note(`Maintenance from ${moment(unavailable_at)}`),
    guard && note(`Guarded for ${guard.job.user}'s `, jobLink(guard.job), ` ${guardEnd(guard)}`),
  ];
}

function taskList(tasks) {
  const items = tasks.map((task) =>
    html(
      "li",
      { "data-key": `${task.job.id} ${task.member}`, title: taskSummary(task) },
      swatch(task.job.user),
      jobLink(task.job),
      task.member !== null && muted(rank(task)),
    ),
  );
  const more = items.splice(items.length > LISTED_TASKS + 1 ? LISTED_TASKS : items.length);
  return [
    html("ul", { class: "tasks" }, items),
    more.length > 0 &&
      html(
        "details",
        {},
        html("summary", {}, `${number(more.length)} more`),
        html("ul", { class: "tasks" }, more),
      ),
  ];
}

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
