
const MAX_MATCHES = 12;

/** Returns a function that looks a job up and brings it into view. */
function startLookup(card, { jobs, words }) {
  const input = card.querySelector("input");
  const found = card.querySelector(".found");

  function story([id, user, size, unplaceable, submit, tries]) {
    const facts = `User ${words[user]} asked for ${words[size]}, at ${clock(submit)}.`;
    const lines = tries.map(([number, start, end, hosts, fate]) => {
      const times = `${clock(start)} to ${clock(end)}, ${clock(start - submit)} after submission`;
      const where = ` on ${words[hosts]}, from ${times}: `;
      return element("li", "", `Attempt ${number}`, where, element("b", "", words[fate]));
    });
    return [
      element("h3", "", `Job ${words[id]}`),
      element("p", "", `${facts} ${words[unplaceable]}`),
      element("ul", "", ...lines),
    ];
  }

  function answer(wanted) {
    if (!wanted) return [];
    const exact = jobs.find(([id]) => words[id] === wanted);
    const part = wanted.toLowerCase();
    const matches = exact ? [exact] : jobs.filter(([id]) => words[id].toLowerCase().includes(part));
    if (matches.length === 1) return story(matches[0]);
    if (!matches.length) return [element("h3", "", `No job on this page matches ${wanted}.`)];
    const links = matches.slice(0, MAX_MATCHES).map(([id]) => element("button", "link", words[id]));
    const count = element("h3", "", `${matches.length.toLocaleString("en")} jobs match`);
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
  return lookUp;
}
