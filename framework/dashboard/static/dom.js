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
  const wanted = children.filter(isShown);
  wanted.forEach((node, index) => {
    const shown = parent.childNodes[index];
    if (!shown) parent.append(node);
    else if (shown.nodeName !== node.nodeName) shown.replaceWith(node);
    else if (!shown.isEqualNode(node)) change(shown, node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function change(shown, node) {
  if (node.nodeType === Node.TEXT_NODE) {
    const grew = node.data.startsWith(shown.data);
    if (grew) shown.appendData(node.data.slice(shown.length));
    else shown.data = node.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!node.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) shown.setAttribute(name, value);
  update(shown, [...node.childNodes]);
}
