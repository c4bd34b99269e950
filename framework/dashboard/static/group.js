// One group, such as a sweep: its progress, its failures and its members.

import { groupActions } from "./actions.js";
import { html } from "./dom.js";
import { counted, duration, moment, number, ranges } from "./format.js";
import { groupRules } from "./job.js";
import { STATES, jobsCard, progress, total } from "./jobs.js";
import { get } from "./server.js";
import { card, facts, jobLink, muted, row, table, tabs, userLink } from "./widgets.js";

export async function groupPage({ identity, ...place }) {
  const { id = "", state = "" } = place.parameters;
  const summary = await get(`/v1/groups/${encodeURIComponent(id)}/summary`, {
    user: place.parameters.user,
  });
  const { user } = summary;
  const [members, jobs] = await Promise.all([
    get(`/ui/groups/${encodeURIComponent(id)}/progress`, { user }),
    jobsCard(place, { group: id, user, state }),
  ]);
  const present = STATES.filter((each) => members[each] || each === state);
  const choices = [["", "all"], ...present.map((each) => [each, each])];
  return [
    html(
      "div",
      { class: "title" },
      html("h1", {}, `Group ${id}`),
      (identity.operator || identity.user === user) && groupActions(id, user, members),
    ),
    row(
      card("Progress", muted(counted(total(members), "job")), progress(members), details(summary)),
      card("Failures", null, failures(summary)),
    ),
    tabs({ ...place, parameters: { id, user } }, "state", choices, state),
    jobs,
  ];
}

function details({ user, group, cpu_hours, gpu_hours, runtimes, submitted_at, ended_at }) {
  const [shortest, median, longest] = (runtimes ?? []).map(duration);
  const gpus = gpu_hours ? `, ${number(gpu_hours, 2)} gpu hours` : "";
  return facts({
    Owner: userLink(user),
    Group: groupRules(group),
    Used: `${number(cpu_hours, 2)} cpu hours${gpus}`,
    "Run time": runtimes && `${shortest} to ${longest}, median ${median}`,
    Submitted: moment(submitted_at),
    Ended: moment(ended_at),
  });
}

function failures({ failures, failed_indices }) {
  const columns = {
    Jobs: ({ jobs }) => number(jobs),
    "Such as": ({ example }) => jobLink({ id: example }),
    Reason: ({ reason }) => reason,
  };
  return [
    facts({ "Failed indices": ranges(failed_indices) }),
    table(failures, ({ reason }) => reason, columns, "None has failed."),
  ];
}
