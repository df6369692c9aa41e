// Publishes text or JSON to a room, as the backend would.

import { el, setText } from "../ui/dom.js";
import { sentence } from "../ui/format.js";
import { toast } from "../ui/toast.js";
import { call, path } from "./api.js";

/** @param {string} room @param {() => void} onPublished */
export function publishForm(room, onPublished) {
  // One key for as long as the text stays, so that pressing again after a failure stores it once.
  let key = "";
  const edited = () => (key = "");
  const text = el("textarea", {
    id: "publish-data",
    rows: "2",
    required: true,
    "aria-label": "Message",
    placeholder: "Write to everybody in the room",
    input: edited,
  });
  const format = el(
    "select",
    { id: "publish-format", "aria-label": "Format", change: edited },
    el("option", {}, "Text"),
    el("option", {}, "JSON"),
  );
  const button = el("button", { id: "publish", class: "primary" }, "Publish");
  const problem = el("p", { class: "notice error", role: "alert" });

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true"; // a disabled button would lose the focus
    key ||= crypto.getRandomValues(new Uint32Array(3)).join("-");
    try {
      // JSON goes as it was typed, since parsing it would round large numbers.
      const data = format.value === "JSON" ? text.value : JSON.stringify({ text: text.value });
      JSON.parse(data);
      const { cursor } = await call("POST", path`/rooms/${room}/messages`, `{"key":"${key}","data":${data}}`);
      text.value = key = "";
      setText(problem, "");
      toast(cursor ? "Published." : "Published. This room does not store messages.");
      onPublished();
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      setText(problem, sentence(error instanceof SyntaxError ? `this is not JSON: ${message}` : message));
    }
    button.ariaDisabled = null;
  }

  return el("form", { class: "publish", submit }, text, problem, el("footer", {}, format, button));
}
