// What the page can change, each after a confirmation. The server decides who may.

import { html } from "./dom.js";
import { counted, sentence } from "./format.js";
import { Refusal, address, send } from "./server.js";
import { jobName } from "./widgets.js";

const cordonPath = (host) => `/v1/hosts/${encodeURIComponent(host)}/cordon`;

/** A group is named by its owner and its id, with a space between. */
function groupPath(subject, rest = "") {
  const [user, id] = subject.split(" ");
  return address(`/v1/groups/${encodeURIComponent(id)}${rest}`, { user });
}

const ACTIONS = {
  Kill: {
    effect:
      "It will be stopped, or taken out of the queue. Jobs that need it to succeed will fail.",
    perform: (id) => send("POST", "/v1/jobs/kill", { ids: [id] }),
  },
  Retry: {
    effect: "It will be queued for one more attempt, as will jobs that failed only because of it.",
    perform: (id) => send("POST", "/v1/jobs/retry", { ids: [id] }),
  },
  "Kill all": {
    effect:
      "Those that have not ended will be stopped, or taken out of the queue. " +
      "Jobs that need them to succeed will fail.",
    perform: (group) => send("DELETE", groupPath(group)),
  },
  "Retry failures": {
    effect:
      "Those that failed or were killed will be queued for one more attempt, " +
      "as will jobs that failed only because of them.",
    perform: (group) => send("POST", groupPath(group, "/retry")),
  },
  Cordon: {
    effect: "Nothing more will start there. Its tasks will run on.",
    takesReason: true,
    perform: (host, reason) => send("PUT", cordonPath(host), { reason }),
  },
  Drain: {
    effect:
      "Nothing more will start there. Its tasks will be stopped and their jobs queued again. " +
      "A job that no other host can take will wait until this one is uncordoned.",
    takesReason: true,
    perform: (host, reason) => send("PUT", cordonPath(host), { reason, drain: true }),
  },
  Uncordon: {
    effect: "Jobs may start there again.",
    perform: (host) => send("DELETE", cordonPath(host)),
  },
};

/** A button holds only data, since an update may reuse it for another action. */
const buttons = (verbs, subject, description, reason) =>
  html(
    "div",
    { class: "actions" },
    verbs.map((verb) =>
      html(
        "button",
        {
          "data-action": verb,
          "data-subject": subject,
          "data-description": description,
          "data-reason": reason,
        },
        verb,
      ),
    ),
  );

export function jobActions(job) {
  const verbs = { waiting: ["Kill"], running: ["Kill"], failed: ["Retry"], killed: ["Retry"] };
  return buttons(verbs[job.state] ?? [], job.id, `${job.user}'s job ${jobName(job)}`);
}

export function groupActions(id, user, { waiting, running, failed, killed }) {
  const verbs = [(failed || killed) && "Retry failures", (waiting || running) && "Kill all"];
  return buttons(verbs.filter(Boolean), `${user} ${id}`, `in ${user}'s group ${id}`);
}

export function hostActions({ name, status, cordon_reason, tasks }) {
  const verbs = {
    cordoned: ["Uncordon", "Drain"],
    draining: ["Uncordon"],
    resting: ["Uncordon", "Cordon", "Drain"],
  };
  const description = `${name}, which has ${counted(tasks.length, "task")}`;
  return buttons(verbs[status] ?? ["Cordon", "Drain"], name, description, cordon_reason);
}

export function confirmAndPerform({ action: verb, subject, description, reason }) {
  const { effect, takesReason, perform } = ACTIONS[verb];
  const dialog = document.querySelector("dialog");
  const hint = "Reason, which everyone can see";
  const field = html("input", { value: reason, placeholder: hint, "aria-label": hint });
  const refusal = html("output");
  const cancel = html("button", { type: "button", class: "quiet" }, "Cancel");
  const confirm = html("button", {}, verb);
  const form = html(
    "form",
    {},
    html("h2", { id: "question" }, `${verb} ${description}?`),
    html("p", {}, effect),
    takesReason && field,
    refusal,
    html("footer", {}, cancel, confirm),
  );
  cancel.addEventListener("click", () => dialog.close());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await perform(subject, field.value.trim());
      if (form.isConnected) dialog.close();
    } catch (error) {
      const unknown = "the server did not answer, so this may or may not have been done";
      refusal.textContent = `${sentence(error instanceof Refusal ? error.message : unknown)}.`;
      confirm.disabled = false;
    }
    dispatchEvent(new Event("outdated"));
  });
  dialog.replaceChildren(form);
  dialog.showModal();
}
