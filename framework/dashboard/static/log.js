// The end of a task's log. A host may be slow to give it, so no page waits for it.

import { html } from "./dom.js";
import { sentence } from "./format.js";
import { Refusal, request } from "./server.js";
import { card, empty, muted, tabs } from "./widgets.js";

const TAIL_BYTES = 65536;
const STREAMS = ["stdout", "stderr"];
// Colours and cursor moves, which mean nothing outside a terminal.
const ESCAPES = /\x1b\[[0-9;?]*[A-Za-z]/g;

/** The one log that is followed: which it is, how to stop reading it, and its last answer. */
let followed = {};

/** Shows what has come so far, and asks for it anew. */
export function logCard(place) {
  const { job, parameters } = place;
  const member = Number(parameters.member ?? (parameters.attempt ? 0 : job.failed_member));
  const number = Number(parameters.attempt ?? job.attempts.at(-1)?.number);
  const task = job.attempts.find((each) => each.number === number && each.member === member);
  const parts = [parameters.attempt && `attempt ${number}`, job.gang > 1 && `member ${member}`];
  const which = parts.filter(Boolean).join(", ");
  const title = which && task ? `Log of ${which}` : "Log";
  if (!task) {
    const why = job.attempts.length
      ? "It has no such attempt."
      : "There is no log before it starts.";
    return card(title, null, empty(why));
  }
  const likeliest = task.state === "failed" ? ["stderr", "stdout"] : ["stdout"];
  const answer = follow(job, task, parameters.stream ? [parameters.stream] : likeliest);
  const choices = STREAMS.map((name) => [name, name]);
  const streams = tabs(place, "stream", choices, answer?.stream ?? parameters.stream);
  return card(title, streams, answer ? content(job, task, answer) : empty("Reading the log…"));
}

function content(job, task, { stream, text, cut, fault }) {
  if (fault) return empty(fault);
  const member = job.gang > 1 ? ` --member ${task.member}` : "";
  return [
    text
      ? html("pre", { class: "log", tabindex: 0 }, html("span", {}, text))
      : empty(`Nothing on ${stream}.`),
    cut &&
      muted(
        "This is the end of it. For the rest, run ",
        html("code", {}, `offerpack logs ${job.id}${member}`),
      ),
  ];
}

function follow(job, task, streams) {
  const key = `${task.task_id} ${streams}`;
  if (followed.key !== key) {
    followed.reading?.abort();
    followed = { key };
  }
  const log = followed;
  if (!log.reading) {
    log.reading = new AbortController();
    firstWithText(job, task, streams, log.reading.signal).then((answer) => {
      const first = !log.answer;
      Object.assign(log, { answer, reading: null });
      if (first && log === followed) dispatchEvent(new Event("outdated"));
    });
  }
  return log.answer;
}

/** The first of the streams that has anything on it, or else the last. */
async function firstWithText(job, { number, member }, [stream, ...others], signal) {
  try {
    const path = `/v1/jobs/${encodeURIComponent(job.id)}/files/${encodeURIComponent(stream)}`;
    const query = { attempt: number, member, offset: -TAIL_BYTES };
    const response = await request(path, query, signal);
    const text = (await response.text()).replace(ESCAPES, "");
    if (!text && others.length) return firstWithText(job, { number, member }, others, signal);
    return { stream, text, cut: response.headers.get("x-file-size") > TAIL_BYTES };
  } catch (error) {
    const cause = error instanceof Refusal ? error.message : "the log did not come; trying again";
    return { stream, fault: `${sentence(cause)}.` };
  }
}
