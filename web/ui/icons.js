// Line icons on a grid of 24.

const RING = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";
const PATHS = {
  alert: `${RING}M12 7.5v5M12 16.2v.1`,
  ban: `${RING}M5.7 5.7l12.6 12.6`,
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  down: "M12 5v14M6 13l6 6 6-6",
  exit: "M10 4H6a2 2 0 0 0-2 2v12a2 2 0 0 0 2 2h4M10 12h10M16 8l4 4-4 4",
  hash: "M10 4L8 20M16 4l-2 16M4.5 9H20M4 15h15.5",
  link: "M9.5 14.5l5-5M11 6.5l1.3-1.3a4.6 4.6 0 0 1 6.5 6.5L17.5 13M13 17.5l-1.3 1.3a4.6 4.6 0 0 1-6.5-6.5L6.5 11",
  menu: "M4 7h16M4 12h16M4 17h16",
  moon: "M20 14.5A8.5 8.5 0 0 1 9.5 4a8.5 8.5 0 1 0 10.5 10.5z",
  pencil: "M4 20l1-4.5L16.5 4a2.4 2.4 0 0 1 3.5 3.5L8.5 19zM14.5 6l3.5 3.5",
  people:
    "M5.5 8a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0M2.5 20a6.5 5.5 0 0 1 13 0M16 4.8a3.5 3.5 0 0 1 0 6.4M18 15.2c2 .8 3.5 2.5 3.5 4.8",
  plug: "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  plus: "M12 5v14M5 12h14",
  pulse: "M3 12h4l3-8 4 16 3-8h4",
  search: "M4 11a7 7 0 1 0 14 0a7 7 0 1 0-14 0M16 16l4.5 4.5",
  send: "M12 19V5M6 11l6-6 6 6",
  server: "M4 4.5h16v6H4zM4 13.5h16v6H4zM7.5 7.5h.1M7.5 16.5h.1",
  trash: "M4 7h16M9.5 7V4h5v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("class", "icon");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}

/** Gives each element with a data-icon attribute its icon. */
export function drawIcons() {
  for (const host of document.querySelectorAll("[data-icon]")) {
    host.prepend(icon(/** @type {IconName} */ (host.getAttribute("data-icon"))));
  }
}
