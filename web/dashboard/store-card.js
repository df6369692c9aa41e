// The store's health, and its use against its limits.

/** @import { Cluster, Use } from "./cluster.js" */
import { el, setText } from "../ui/dom.js";
import { bytes } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { storeSummary } from "./health.js";
import { gauge } from "./parts.js";

const STATUSES = {
  up: { label: "Up", tone: "good" },
  degraded: { label: "Degraded", tone: "warn" },
  down: { label: "Down", tone: "bad" },
};

/** @type {{ use: "history" | "fullest_stream" | "state" | "bans", title: string, limit: string }[]} */
const USES = [
  { use: "history", title: "History", limit: "--history-max-bytes" },
  { use: "fullest_stream", title: "Fullest stream", limit: "then evicts" },
  { use: "state", title: "Room state", limit: "--state-max-bytes" },
  { use: "bans", title: "Bans", limit: "fixed limit" },
];

export function storeCard() {
  const [status, kind] = [el("span", { class: "chip" }, "Loading"), el("code", { class: "tag", hidden: true })];
  const about = el("p", { class: "muted" });
  const gauges = USES.map(({ use }) => gauge({ "data-use": use }));
  const element = el(
    "section",
    { id: "store", class: "card panel" },
    el(
      "header",
      {},
      icon("server"),
      el("div", {}, el("div", { class: "panel-name" }, el("h2", {}, "Store"), kind, status), about),
    ),
    el("ul", { class: "gauges" }, ...gauges.map((cell) => cell.element)),
  );

  /** @param {Cluster} cluster */
  function show({ store, storeProblem }) {
    element.classList.toggle("stale", Boolean(storeProblem));
    const { label, tone } =
      store && !storeProblem ? STATUSES[store.status] : { label: storeProblem ? "Unknown" : "Loading", tone: "" };
    status.dataset.tone = tone;
    setText(status, label);
    kind.hidden = !store;
    setText(kind, store?.external ? "external NATS" : "embedded");
    setText(about, store ? storeSummary(store) : "");
    USES.forEach(({ use, title, limit }, i) => {
      // A store that is up has no figures for history only if history is off.
      gauges[i].element.hidden = Boolean(store && store.status !== "down" && !store[use]);
      gauges[i].show({ title, ...figuresOf(store?.[use]), right: limit });
    });
  }

  return { element, show };
}

/** @param {Use | undefined} use */
function figuresOf(use) {
  if (!use) return { share: 0, value: "–", left: "Not known" };
  const share = use.bytes / use.max_bytes;
  return { share, value: `${Math.floor(share * 100)}%`, left: `${bytes(use.bytes)} of ${bytes(use.max_bytes)}` };
}
