// One node, with the load of each of its reactors.

/** @import { Absence, Node, Reactor } from "./cluster.js" */
import { arrange, el, setText } from "../ui/dom.js";
import { count, counted, dateTime, duration } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { gauge, rowAction } from "./parts.js";
import { href } from "./routes.js";

const STATES = {
  ready: { label: "Serving", tone: "good" },
  starting: { label: "Starting", tone: "warn" },
  catching_up: { label: "Catching up", tone: "warn" },
  unwritable: { label: "Cannot write", tone: "bad" },
  draining: { label: "Draining", tone: "warn" },
  missing: { label: "Missing", tone: "bad" },
  gone: { label: "Gone", tone: "" },
};

/** @type {Record<string, string>} What a loop is in the I/O models that have no reactors. */
const LOOP_NAMES = { blocking: "Loop", proactor: "Ring" };

/** @param {string} name @param {{ onDrain: () => void, onForget: () => void }} actions */
export function nodeCard(name, { onDrain, onForget }) {
  const [state, model] = [el("span", { class: "chip" }), el("code", { class: "tag", title: "I/O model" })];
  const about = el("p", { class: "muted" });
  const [drain, forget] = [rowAction("Drain", name, onDrain), rowAction("Forget", name, onForget)];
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
  const pool = el("ol", { class: "gauges" });
  /** @type {ReturnType<typeof gauge>[]} */
  const loops = [];
  const element = el(
    "section",
    { class: "card panel node", "data-node": name },
    el(
      "header",
      {},
      icon("server"),
      el("div", {}, el("div", { class: "panel-name" }, el("h3", { class: "clip" }, name), model, state), about),
      drain,
      forget,
    ),
    facts,
    pool,
  );

  /** @param {Node} node */
  function show({ state: current, reading, absence }) {
    const { label, tone } = STATES[current];
    element.dataset.state = current;
    state.dataset.tone = tone;
    setText(state, label);
    drain.hidden = !reading || reading.draining;
    forget.hidden = !absence || absence.holds_copy;
    facts.hidden = pool.hidden = model.hidden = !reading;
    if (!reading) return setText(about, current === "gone" ? "It is no longer in the cluster." : explain(absence));

    setText(model, reading.io_model);
    setText(about, `Up ${duration(reading.uptime_ms)} · version ${reading.version}`);
    const values = [
      reading.connections,
      reading.rooms,
      reading.publishes_per_second,
      reading.deliveries_per_second,
      reading.goroutines,
    ];
    Object.values(figures).forEach((figure, i) => setText(figure, count(values[i])));
    const cells = reading.reactors.map((reactor, i) => {
      loops[i] ??= gauge({ class: "reactor" });
      loops[i].show({ title: `${LOOP_NAMES[reading.io_model] ?? "Reactor"} ${i}`, ...loadOf(reactor) });
      return loops[i].element;
    });
    arrange(pool, cells);
  }

  return { element, show };
}

/** @param {Absence | undefined} absence Absent for the first seconds of a node's silence. */
function explain(absence) {
  const heard = absence?.last_heard_at;
  const silence = heard ? `Last heard on ${dateTime(Date.parse(heard))}.` : "It does not answer.";
  return absence?.holds_copy
    ? `${silence} It holds a copy of the store: start it again, or a new node with its name.`
    : `${silence} It may be down, frozen or cut off.`;
}

/** @param {Reactor} reactor */
const loadOf = ({ connections, busy, lag_ms: lag }) => ({
  share: busy,
  value: `${Math.round(busy * 100)}% busy`,
  left: counted(connections, "connection"),
  right: `lag ${lag < 10 ? lag.toFixed(1) : count(lag)} ms`,
});
