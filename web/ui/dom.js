// Builds the pages' elements. A string always becomes a text node, never markup.

/** @typedef {Node | string | false | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined | ((event: any) => unknown)>} attributes
 *   A function listens for the event of its name.
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (typeof value === "string") element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
const present = (children) => children.filter((child) => child !== false && child !== undefined);

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...present(children));
}

/**
 * @template {HTMLElement} [Kind=HTMLElement]
 * @param {string} id
 * @param {new () => Kind} [kind]
 * @returns {Kind}
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof (kind ?? HTMLElement))) throw new Error(`the page lacks #${id}`);
  return /** @type {Kind} */ (element);
}

/** Leaves equal text alone, and with it the reader's selection. @param {Node} node @param {string} text */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * Makes these the parent's children. Those that stay are not moved, so they keep focus and selection.
 * @param {Element} parent @param {Element[]} children
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * Returns a function that shows a list in the parent, and builds only the rows whose key is new.
 * @template Item
 * @param {Element} parent @param {(item: Item) => Element} build @param {(item: Item) => unknown} key
 * @returns {(items: Item[]) => Element[]}
 */
export function keyedList(parent, build, key = (item) => item) {
  /** @type {Map<unknown, Element>} */
  let rows = new Map();
  return (items) => {
    rows = new Map(items.map((item) => [key(item), rows.get(key(item)) ?? build(item)]));
    arrange(parent, [...rows.values()]);
    return [...rows.values()];
  };
}

/** Returns a function that has draw run before the next frame, once however often it is called. @param {() => void} draw */
export function perFrame(draw) {
  let due = false;
  return () => {
    if (due) return;
    due = true;
    requestAnimationFrame(() => {
      due = false;
      draw();
    });
  };
}
