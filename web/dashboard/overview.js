// The first view: the cluster's traffic, and its nodes.

import { arrange, el } from "../ui/dom.js";
import { drain } from "./actions.js";
import { chartCard } from "./chart.js";
import { nodeCard } from "./node-card.js";
import { emptyState, heading, loadingState } from "./parts.js";

/** @type {import("./routes.js").View} */
export function overview({ cluster, signal }) {
  const charts = [
    chartCard(signal, { title: "Connections", unit: "open", figure: "connections", colour: "--accent" }),
    chartCard(signal, {
      title: "Messages published",
      unit: "a second",
      figure: "publishes_per_second",
      colour: "--second",
    }),
    chartCard(signal, {
      title: "Messages delivered",
      unit: "a second",
      figure: "deliveries_per_second",
      colour: "--second",
    }),
  ];
  const nodes = el("div", { class: "nodes" });
  /** @type {Map<string, ReturnType<typeof nodeCard>>} */
  const cards = new Map();

  /** @param {string} name */
  async function askToDrain(name) {
    await drain(name, !cluster.nodes.some((node) => node.state === "up" && node.name !== name));
    cluster.refresh();
  }

  function draw() {
    for (const chart of charts) chart.show(cluster.samples);
    const shown = cluster.nodes.map((node) => {
      const card = cards.get(node.name) ?? nodeCard(node.name, () => askToDrain(node.name));
      cards.set(node.name, card);
      card.show(node);
      return card.element;
    });
    nodes.classList.toggle("stale", Boolean(cluster.problem));
    if (shown.length) arrange(nodes, shown);
    else arrange(nodes, [cluster.problem ? emptyState("alert", "The nodes could not be loaded") : loadingState()]);
  }

  cluster.addEventListener("change", draw, { signal });
  draw();
  return [
    heading("Overview", "The whole cluster, second by second."),
    el("div", { class: "charts" }, ...charts.map((chart) => chart.element)),
    el("h2", { class: "section" }, "Nodes"),
    nodes,
  ];
}
