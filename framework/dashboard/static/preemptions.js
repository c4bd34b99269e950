// A pool's latest preemptions: who lost what, and for whom.

import { duration, moment, needs, sentence } from "./format.js";
import { Refusal, get } from "./server.js";
import {
  card,
  empty,
  filters,
  hostLink,
  jobLink,
  muted,
  table,
  textField,
  userLink,
} from "./widgets.js";

export async function preemptionsPage(place) {
  const form = filters(textField(place, "user", "User who lost"));
  const pool = place.pool.name;
  let latest;
  try {
    latest = await get("/ui/preemptions", { pool, user: place.parameters.user });
  } catch (error) {
    if (!(error instanceof Refusal) || error.status >= 500) throw error;
    return [form, card("Preemptions", null, empty(`${sentence(error.message)}.`))];
  }
  const columns = {
    Job: ({ job }) => jobLink(job),
    User: ({ job }) => userLink(job.user),
    Lost: (lost) => `${duration(lost.ran_for)} of ${needs(lost)}`,
    Host: ({ host }) => hostLink(host, pool),
    When: ({ time }) => moment(time),
    For: ({ stop }) =>
      stop?.for_job && [userLink(stop.for_user), muted("'s "), jobLink({ id: stop.for_job })],
    Reason: ({ stop, reason }) => stop?.reason ?? reason,
  };
  const keyOf = ({ job, attempt }) => `${job.id} ${attempt}`;
  const list = table(latest, keyOf, columns, "No job has been preempted.");
  return [form, card("Preemptions", muted("Newest first"), list)];
}
