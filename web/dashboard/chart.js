// A card with one figure of the cluster: its value now, and its last minutes.

/** @import { Figure, Sample, Total } from "./traffic.js" */
import { el, setText } from "../ui/dom.js";
import { compact, count } from "../ui/format.js";
import uPlot from "./vendor/uPlot.esm.js";

const HEIGHT = 150;
const MIN_SECONDS = 60;
const WHOLE_STEPS = [0, 1, 2, 3, 4, 5, 6, 7, 8].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" }).format;

/** A canvas knows no CSS variables, so each draw asks for the theme's. @param {string} name */
const themed = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(name);

/**
 * @param {AbortSignal} signal
 * @param {{ title: string, unit: string, figure: Figure, total?: Total, colour: string }} chart
 */
export function chartCard(signal, { title, unit, figure, total, colour }) {
  const value = el("strong", { id: figure }, "–");
  const caption = el("span", { class: "muted" }, unit);
  const summary = el("span", { id: `${figure}-summary`, class: "muted" });
  const frame = el("div", { class: "plot", role: "img", "aria-label": `Chart: ${title} ${unit}` });
  const axis = { stroke: themed("--muted"), font: "11px Inter, system-ui, sans-serif", ticks: { show: false } };
  const stroke = themed(colour);

  const plot = new uPlot(
    {
      width: 0,
      height: HEIGHT,
      padding: [10, 4, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false } },
      scales: {
        x: { range: (_, from, to) => [Math.min(from, to - MIN_SECONDS), to] },
        y: { range: (_, __, highest) => [0, Math.max(4, highest * 1.15)] },
      },
      axes: [
        { ...axis, size: 24, space: 84, grid: { show: false }, values: (plot, times) => timeLabels(plot, times) },
        {
          ...axis,
          size: 40,
          space: 28,
          incrs: WHOLE_STEPS,
          grid: { stroke: themed("--line"), width: 1 },
          values: (_, ticks) => ticks.map(compact),
        },
      ],
      series: [{}, { stroke, width: 2, fill: () => `${stroke()}22`, points: { show: false } }],
      hooks: { setCursor: [showValue] },
    },
    [[], []],
    frame,
  );

  /** Shows the sample under the pointer, or else the latest. @param {uPlot} plot */
  function showValue({ cursor, data: [times, values] }) {
    const pointed = cursor.idx ?? -1;
    const shown = values[pointed < 0 ? values.length - 1 : pointed];
    setText(value, typeof shown === "number" ? count(shown) : "–");
    setText(caption, times[pointed] ? `at ${timeOfDay(times[pointed] * 1000)}` : unit);
  }

  const sizes = new ResizeObserver(() => plot.setSize({ width: frame.clientWidth, height: HEIGHT }));
  sizes.observe(frame);
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    plot.destroy();
  });

  return {
    element: el(
      "section",
      { class: "card chart" },
      el("header", {}, el("h2", {}, title), summary),
      el("p", {}, value, " ", caption),
      frame,
    ),
    /** @param {Sample[]} samples */
    show(samples) {
      plot.setData([samples.map(({ time }) => time), samples.map((sample) => sample[figure] ?? null)]);
      showValue(plot);
      const seconds = (samples.at(-1)?.time ?? 0) - (samples[0]?.time ?? 0);
      const values = samples.map((sample) => sample[total ?? figure] ?? 0);
      const sum = values.reduce((a, b) => a + b, 0);
      setText(summary, total ? `${count(sum)} in ${count(seconds)} s` : `at most ${count(Math.max(0, ...values))}`);
    },
  };
}

/** Leaves out a label that would run into an edge. @param {uPlot} plot @param {number[]} times */
function timeLabels(plot, times) {
  const { min = 0, max = 0 } = plot.scales.x;
  return times.map((time) => (Math.min(max - time, time - min) < (max - min) * 0.09 ? "" : timeOfDay(time * 1000)));
}
