// Brings what is on the page up to date, and leaves alone what the reader has opened, scrolled, selected or focused.

import { fill, h, number } from "./dom.js";

/**
 * As `fill`, but an element that is there already stays, with its listeners. Siblings of one tag are told apart by
 * `data-key`, or else by their classes and order, so one whose listener is about a certain thing needs a key.
 * One with `data-held` is answering the reader, and is left as it is.
 */
export function redraw(element, ...children) {
  const focused = document.activeElement;
  syncChildren(element, fill(h("div"), children));
  // A row that has changed its place has lost the focus.
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
  return element;
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.className}`;

function syncChildren(shown, wanted) {
  const spare = Map.groupBy([...shown.childNodes].reverse(), identity);
  const nodes = [...wanted.childNodes].map((node) => sync(spare.get(identity(node))?.pop(), node));
  // These go first, so that no node that stays has to move: that would take its focus and scrolling.
  for (const node of [...spare.values()].flat()) node.remove();
  let next = shown.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else shown.insertBefore(node, next);
  }
}

function sync(shown, wanted) {
  if (!shown || shown.isEqualNode(wanted) || shown.hasAttribute?.("data-held")) return shown ?? wanted;
  if (shown instanceof Text) {
    if (wanted.data.startsWith(shown.data)) shown.appendData(wanted.data.slice(shown.length));
    else shown.data = wanted.data;
    return shown;
  }
  for (const name of shown.getAttributeNames()) if (name !== "open" && !wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of [...wanted.attributes].filter(({ name, value }) => shown.getAttribute(name) !== value)) {
    // The page's policy forbids a style as an attribute.
    if (name === "style") shown.style.cssText = value;
    else shown.setAttribute(name, value);
  }
  syncChildren(shown, wanted);
  return shown;
}

const BATCH = 300;

/** How much the reader has asked to see of each long list, by a name of the list's own. */
export class Unfolded {
  counts = new Map();

  constructor(draw) {
    this.draw = draw;
  }

  count(name, usual) {
    return this.counts.get(name) ?? usual;
  }

  set(name, count) {
    this.counts.set(name, count);
    this.draw();
  }

  /** Makes sure of the first `count` at the next drawing. */
  reach(name, count, usual) {
    if (count > this.count(name, usual)) this.counts.set(name, count);
  }

  /** The start of a list, and a button for more of it if there is more. */
  cut(name, all, usual) {
    const shown = all.slice(0, this.count(name, usual));
    const onclick = () => this.set(name, this.count(name, usual) + BATCH);
    const left = all.length - shown.length;
    return [shown, left > 0 && h("button.more", { "data-key": name, onclick }, `Show more (${number(left)} left)`)];
  }
}
