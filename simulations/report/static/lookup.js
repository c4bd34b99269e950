
const MAX_MATCHES = 12;

/** Returns a function that looks a job up and brings it into view. */
function startLookup(card, { jobs, words }) {
  const input = card.querySelector("input");
  const found = card.querySelector(".found");

  function story([id, user, size, unplaceable, submit, recorded, tries]) {
    const facts = `User ${words[user]} asked for ${words[size]}, at ${moment(submit)}.`;
    const real = recorded === null ? "" : `In the log it waited ${clock(recorded)}.`;
    const lines = tries.map(([number, start, end, hosts, fate]) => {
      const times = `${moment(start)} to ${moment(end)}, ${clock(start - submit)} after submission`;
      const where = ` on ${words[hosts]}, from ${times}: `;
      return element("li", "", `Attempt ${number}`, where, element("b", "", words[fate]));
    });
    return [
      element("h3", "", `Job ${words[id]}`),
      element("p", "", `${facts} ${real} ${words[unplaceable]}`),
      element("ul", "", ...lines),
    ];
  }

  function answer(wanted) {
    if (!wanted) return [];
    const exact = jobs.find(([id]) => words[id] === wanted);
    if (exact) return story(exact);
    const part = wanted.toLowerCase();
    const matches = jobs.filter(([id]) => words[id].toLowerCase().includes(part));
    if (!matches.length) return [element("h3", "", `No job on this page matches ${wanted}.`)];
    const links = matches.slice(0, MAX_MATCHES).map(([id]) => element("button", "link", words[id]));
    const many = matches.length.toLocaleString("en");
    const count = element("h3", "", `No job on this page is ${wanted}. Ids that hold it: ${many}`);
    return [count, element("p", "matches", ...links)];
  }

  function refresh() {
    found.replaceChildren(...answer(input.value.trim()));
  }

  function lookUp(id) {
    input.value = id;
    refresh();
    card.scrollIntoView({ block: "nearest" });
    input.focus({ preventScroll: true });
  }

  input.addEventListener("input", refresh);
  card.addEventListener("click", ({ target }) => {
    if (target.matches("button.link")) lookUp(target.textContent);
  });
  refresh();
  return lookUp;
}
