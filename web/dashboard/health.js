// Sums the cluster's health up in the bar, and lists what is wrong above every view.

/** @import { Cluster, Node, Store } from "./cluster.js" */
import { byId, el, keyedList, setText } from "../ui/dom.js";
import { counted, sentence } from "../ui/format.js";

/** @typedef {{ tone: "bad" | "warn", label: string, text: string }} Fault */

const showFaults = keyedList(
  byId("cluster-problem"),
  (/** @type {Fault} */ { tone, text }) => el("p", { class: tone === "bad" ? "notice error" : "notice" }, text),
  ({ text }) => text,
);

/** @param {Cluster} cluster */
export function drawHealth(cluster) {
  const faults = faultsOf(cluster);
  const loaded = cluster.nodes.length && cluster.store;
  const { tone, label } = faults[0] ?? (loaded ? { tone: "good", label: "Live" } : { tone: "", label: "Loading" });
  byId("health").dataset.tone = tone;
  setText(byId("health"), label);
  showFaults(faults);
}

/** The worst comes first. @param {Cluster} cluster @returns {Fault[]} */
function faultsOf({ nodes, store, problem, storeProblem }) {
  if (problem)
    return [
      { tone: "bad", label: "Offline", text: `${sentence(problem)} What you see may be out of date. Trying again…` },
    ];
  /** @type {Fault[]} */
  const faults = [];
  /** @param {Fault["tone"]} tone @param {string} label @param {string} text */
  const add = (tone, label, text) => faults.push({ tone, label, text });
  /** @param {Node["state"]} state */
  const named = (state) => nodes.filter((node) => node.state === state).map(({ name }) => name);
  const [missing, unwritable, behind] = [named("missing"), named("unwritable"), named("catching_up")];

  if (storeProblem) add("warn", "Store unknown", `The store’s health could not be read. ${sentence(storeProblem)}`);
  else if (store?.status === "down") add("bad", "Store down", storeSummary(store));
  if (unwritable.length)
    add("bad", "Disk failing", `${unwritable.join(", ")} cannot write to disk, which may be full.`);
  if (nodes.length && named("draining").length === nodes.filter(({ reading }) => reading).length)
    add("bad", "Not serving", "Every running node is draining, so no client can connect.");
  if (missing.length) {
    const text = `No answer from ${missing.join(", ")}. Figures and lists cover only the other nodes.`;
    add("warn", `${counted(missing.length, "node")} missing`, text);
  }
  if (store?.status === "degraded") add("warn", "Store degraded", storeSummary(store));
  if (behind.length) add("warn", "Catching up", `The copy of the store on ${behind.join(", ")} is not up to date.`);
  if (named("starting").length) add("warn", "Starting", `${named("starting").join(", ")} cannot take clients yet.`);
  return faults;
}

/** @param {Store} store */
export function storeSummary({ status, cause = "", streams, streams_down: down, copies = 1, copies_up: up = 1 }) {
  if (status === "up") return copies > 1 ? `All ${copies} copies are up.` : "It has one copy.";
  if (status === "degraded") {
    const spare = up - 1 > copies / 2;
    return `The store has ${up} of its ${copies} copies.${spare ? "" : " If one more goes, nothing can be stored."}`;
  }
  const effect =
    down < streams ? `${down} of the store’s ${streams} streams can store nothing` : "Nothing can be stored";
  return `${effect}: ${cause}.`;
}
