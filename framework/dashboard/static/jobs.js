// All jobs, newest first.

import { html } from "./dom.js";
import { moment, needs, sentence } from "./format.js";
import { Refusal, get } from "./server.js";
import {
  badge,
  card,
  empty,
  filters,
  hostLink,
  jobLink,
  link,
  muted,
  table,
  textField,
  userLink,
} from "./widgets.js";

const STATES = ["waiting", "running", "succeeded", "failed", "killed"];

export const BASICS = { Job: jobLink, User: ({ user }) => userLink(user), Needs: needs };

/** To the API a backfilled job is `waiting`, as it keeps its place in the queue. Yet it runs. */
export const stateBadges = ({ state, backfilled }) =>
  backfilled && state === "waiting" ? [badge("running"), " ", badge("backfilled")] : badge(state);

const COLUMNS = {
  ...BASICS,
  Pool: ({ pool }) => pool,
  Submitted: ({ submitted_at }) => moment(submitted_at),
  State: stateBadges,
  Host: ({ hosts, pool }) =>
    hosts.length > 0 && [
      hostLink(hosts[0], pool),
      hosts.length > 1 && muted(` and ${hosts.length - 1} more`),
    ],
};

export async function jobsPage(place) {
  const chosen = place.parameters.state;
  const states = html(
    "select",
    { name: "state", "aria-label": "State" },
    html("option", { value: "" }, "Any state"),
    STATES.map((state) => html("option", { selected: state === chosen && "" }, state)),
  );
  const fields = [
    textField(place, "user", "User"),
    textField(place, "name", "Part of a name or id"),
    states,
  ];
  return [filters(fields), await matching(place.parameters)];
}

async function matching({ user, name, state, cursor }) {
  const backfilled = state === "waiting" && "false";
  let page;
  try {
    page = await get("/v1/jobs", { user, search: name, state, backfilled, cursor });
  } catch (error) {
    // The form must stay, for the filter to be put right.
    if (!(error instanceof Refusal) || error.status >= 500) throw error;
    return card("Jobs", null, empty(`${sentence(error.message)}.`));
  }
  const pageLink = (text, from) => {
    const anchor = link("jobs", { user, name, state, cursor: from }, text);
    anchor.dataset.key = text;
    return anchor;
  };
  const paging = html(
    "nav",
    { "aria-label": "paging" },
    cursor && pageLink("Newest"),
    page.next && pageLink("Older", page.next),
  );
  return card(
    "Jobs",
    paging,
    table(page.jobs, ({ id }) => id, COLUMNS, "No jobs match."),
  );
}
