// All jobs, newest first.

import { html } from "./dom.js";
import { counted, moment, needs, number, sentence } from "./format.js";
import { Refusal, get } from "./server.js";
import {
  badge,
  card,
  empty,
  filters,
  groupLink,
  groupName,
  hostLink,
  jobLink,
  link,
  muted,
  table,
  textField,
  userLink,
} from "./widgets.js";

export const STATES = ["succeeded", "failed", "killed", "running", "waiting"];

export const BASICS = { Job: jobLink, User: ({ user }) => userLink(user), Needs: needs };

/** To the API a backfilled job is `waiting`, as it keeps its place in the queue. Yet it runs. */
export const stateBadges = ({ state, backfilled, borrowed }) => [
  backfilled && state === "waiting" ? [badge("running"), " ", badge("backfilled")] : badge(state),
  borrowed && [" ", badge("borrowed")],
];

export const total = (members) => Object.values(members).reduce((sum, jobs) => sum + jobs, 0);

/** `members` has the number of a group's jobs in each state. */
export function progress(members) {
  const present = STATES.filter((state) => members[state]);
  const part = (state) => html("span", { class: state, style: `flex-grow: ${members[state]}` });
  return [
    html("div", { class: "progress" }, present.map(part)),
    html("small", {}, present.map((state) => `${number(members[state])} ${state}`).join(", ")),
  ];
}

const hostsOf = ({ hosts, pool }) =>
  hosts.length > 0 && [
    hostLink(hosts[0], pool),
    hosts.length > 1 && muted(` and ${hosts.length - 1} more`),
  ];

/** A row with `members` stands for its job's whole group. */
const COLUMNS = {
  ...BASICS,
  Job: (job) => (job.members ? groupLink(job.group.id, job.user, groupName(job)) : jobLink(job)),
  Pool: ({ pool }) => pool,
  Submitted: ({ submitted_at }) => moment(submitted_at),
  State: (job) => (job.members ? progress(job.members) : stateBadges(job)),
  Host: (job) => (job.members ? muted(counted(total(job.members), "job")) : hostsOf(job)),
};

export async function jobsPage(place) {
  const { user, name, state } = place.parameters;
  const states = html(
    "select",
    { name: "state", "aria-label": "State" },
    html("option", { value: "" }, "Any state"),
    STATES.map((each) => html("option", { selected: each === state && "" }, each)),
  );
  const fields = [
    textField(place, "user", "User"),
    textField(place, "name", "Part of a name, id, command or user"),
    states,
  ];
  return [filters(fields), await jobsCard(place, { user, text: name, state })];
}

export async function jobsCard({ page, parameters }, query) {
  const { cursor } = parameters;
  let found;
  try {
    found = await get("/ui/jobs", { ...query, cursor });
  } catch (error) {
    // The form must stay, for the filter to be put right.
    if (!(error instanceof Refusal) || error.status >= 500) throw error;
    return card("Jobs", null, empty(`${sentence(error.message)}.`));
  }
  const pageLink = (text, from) => {
    const anchor = link(page, { ...parameters, cursor: from }, text);
    anchor.dataset.key = text;
    return anchor;
  };
  const paging = html(
    "nav",
    { "aria-label": "paging" },
    cursor && pageLink("Newest"),
    found.next && pageLink("Older", found.next),
  );
  const rows = found.rows.map(({ job, members }) => ({ ...job, members }));
  const keyOf = ({ id, user, group, members }) => (members ? `${user} ${group.id}` : id);
  return card("Jobs", paging, table(rows, keyOf, COLUMNS, "No jobs match."));
}
