// Builds and updates the page. Strings become text nodes and never markup, so users' text is inert.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (isShown(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(isShown));
  return element;
}

const isShown = (value) => value !== false && value !== null && value !== undefined;

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Give `parent` these children, changing only what differs, so focus and selection survive. */
export function update(parent, children) {
  const focused = document.activeElement;
  arrange(parent, children.flat(Infinity).filter(isShown));
  // An element that is moved loses the focus.
  if (focused !== document.activeElement && focused?.isConnected) {
    focused.focus({ preventScroll: true });
  }
}

/** What makes a node the same one from one update to the next, wherever it has moved. */
const identity = (node) =>
  `${node.nodeName} ${node.dataset?.key ?? node.getAttribute?.("href") ?? ""}`;

function arrange(parent, wanted) {
  const shown = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    if (!shown.has(identity(node))) shown.set(identity(node), []);
    shown.get(identity(node)).push(node);
  }
  const kept = wanted.map((node) => {
    const same = shown.get(identity(node))?.pop();
    if (same && !same.isEqualNode(node)) change(same, node);
    return same ?? node;
  });
  [...shown.values()].flat().forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function change(shown, node) {
  if (node.nodeType === Node.TEXT_NODE) {
    const grew = node.data.startsWith(shown.data);
    if (grew) shown.appendData(node.data.slice(shown.length));
    else shown.data = node.data;
    return;
  }
  // It is the reader who opens a <details>.
  for (const name of shown.getAttributeNames()) {
    if (!node.hasAttribute(name) && name !== "open") shown.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) shown.setAttribute(name, value);
  arrange(shown, [...node.childNodes]);
}
