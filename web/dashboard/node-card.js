// One node, with the load of each of its reactors.

/** @import { Node, Reactor } from "./cluster.js" */
import { el, keyedList, setText } from "../ui/dom.js";
import { count, counted, duration } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { href } from "./routes.js";

const STATES = {
  up: { label: "Serving", tone: "good", absence: "" },
  draining: { label: "Draining", tone: "warn", absence: "" },
  missing: { label: "Missing", tone: "bad", absence: "It does not answer. It may be down, frozen or cut off." },
  gone: { label: "Gone", tone: "", absence: "It is no longer in the cluster." },
};

/** @type {Record<string, string>} What a loop is in the I/O models that have no reactors. */
const LOOP_NAMES = { blocking: "Loop", proactor: "Ring" };
const HOT = 0.85;

/** @param {string} name @param {() => void} onDrain */
export function nodeCard(name, onDrain) {
  const [state, model] = [el("span", { class: "chip" }), el("code", { class: "tag", title: "I/O model" })];
  const about = el("p", { class: "muted" });
  const drain = el("button", { class: "small", "aria-label": `Drain ${name}`, click: onDrain }, "Drain");
  const connections = el("a", { class: "link", href: href("/connections", { node: name }) });
  const figures = {
    Connections: connections,
    Rooms: el("span"),
    "Published/s": el("span"),
    "Delivered/s": el("span"),
    Goroutines: el("span"),
  };
  const facts = el(
    "dl",
    {},
    ...Object.entries(figures).map(([title, value]) => el("div", {}, el("dt", {}, title), el("dd", {}, value))),
  );
  const pool = el("ol", { class: "pool" });
  const showPool = keyedList(pool, reactorCell);
  const element = el(
    "section",
    { class: "card node", "data-node": name },
    el(
      "header",
      {},
      icon("server"),
      el("div", {}, el("div", { class: "node-name" }, el("h3", { class: "clip" }, name), model, state), about),
      drain,
    ),
    facts,
    pool,
  );

  /** @param {Node} node */
  function show({ state: current, reading }) {
    const { label, tone, absence } = STATES[current];
    element.dataset.state = current;
    state.dataset.tone = tone;
    setText(state, label);
    drain.hidden = current !== "up";
    facts.hidden = pool.hidden = model.hidden = !reading;
    if (!reading) return setText(about, absence);

    setText(model, reading.io_model);
    setText(about, `Up ${duration(Date.now() - Date.parse(reading.started_at))} · version ${reading.version}`);
    const values = [
      reading.connections,
      reading.rooms,
      reading.publishes_per_second,
      reading.deliveries_per_second,
      reading.goroutines,
    ];
    Object.values(figures).forEach((figure, i) => setText(figure, count(values[i])));
    showPool([...reading.reactors.keys()]).forEach((cell, i) => {
      showLoad(cell, `${LOOP_NAMES[reading.io_model] ?? "Reactor"} ${i}`, reading.reactors[i]);
    });
  }

  return { element, show };
}

const reactorCell = () =>
  el(
    "li",
    { class: "reactor" },
    el("span"),
    el("strong"),
    el("div", { class: "meter" }, el("div")),
    el("span", { class: "muted" }),
    el("span", { class: "muted" }),
  );

/** @param {Element} cell @param {string} name @param {Reactor} reactor */
function showLoad(cell, name, { connections, busy, lag_ms: lag }) {
  const [title, share, meter, population, delay] = /** @type {Iterable<HTMLElement>} */ (cell.children);
  setText(title, name);
  setText(share, `${Math.round(busy * 100)}% busy`);
  setText(population, counted(connections, "connection"));
  setText(delay, `lag ${lag < 10 ? lag.toFixed(1) : count(lag)} ms`);
  meter.style.setProperty("--share", String(busy));
  meter.classList.toggle("hot", busy >= HOT);
}
