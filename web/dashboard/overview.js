// The first view: the cluster's traffic, its store and its nodes.

import { arrange, el } from "../ui/dom.js";
import { drain, forget } from "./actions.js";
import { chartCard } from "./chart.js";
import { nodeCard } from "./node-card.js";
import { emptyState, heading, keepFocus, loadingState } from "./parts.js";
import { storeCard } from "./store-card.js";

const SERVING = ["ready", "unwritable", "catching_up"];

/** @type {import("./routes.js").View} */
export function overview({ cluster, signal }) {
  const charts = [
    chartCard(signal, { title: "Connections", unit: "open", figure: "connections", colour: "--accent" }),
    chartCard(signal, {
      title: "Messages published",
      unit: "a second",
      figure: "publishes_per_second",
      total: "publishes",
      colour: "--second",
    }),
    chartCard(signal, {
      title: "Messages delivered",
      unit: "a second",
      figure: "deliveries_per_second",
      total: "deliveries",
      colour: "--second",
    }),
  ];
  const store = storeCard();
  const nodes = el("div", { class: "nodes", tabindex: "-1" });
  /** @type {Map<string, ReturnType<typeof nodeCard>>} */
  const cards = new Map();

  /** @param {string} name */
  function cardFor(name) {
    const isLast = () => !cluster.nodes.some((node) => node.name !== name && SERVING.includes(node.state));
    return nodeCard(name, {
      onDrain: () => drain(name, isLast).then(cluster.refresh),
      onForget: () => forget(name).then(cluster.refresh),
    });
  }

  function draw() {
    for (const chart of charts) chart.show(cluster.traffic.samples);
    store.show(cluster);
    const shown = cluster.nodes.map((node) => {
      const card = cards.get(node.name) ?? cardFor(node.name);
      cards.set(node.name, card);
      card.show(node);
      return card.element;
    });
    nodes.classList.toggle("stale", Boolean(cluster.problem));
    if (shown.length) arrange(nodes, shown);
    else arrange(nodes, [cluster.problem ? emptyState("alert", "The nodes could not be loaded") : loadingState()]);
  }

  cluster.addEventListener("change", () => keepFocus(nodes, draw), { signal });
  draw();
  return [
    heading("Overview", "The whole cluster, second by second."),
    el("div", { class: "charts" }, ...charts.map((chart) => chart.element)),
    store.element,
    el("h2", { class: "section" }, "Nodes"),
    nodes,
  ];
}
