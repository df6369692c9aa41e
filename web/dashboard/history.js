// A room's stored messages, a page at a time with the newest on top, under a form that publishes.

/** @import { HistoryPage, Message } from "../client.js" */
import { avatar } from "../ui/avatar.js";
import { el, fill, keyedList, setText } from "../ui/dom.js";
import { dateTime, sentence } from "../ui/format.js";
import { payload } from "../ui/payload.js";
import { toast } from "../ui/toast.js";
import { purge } from "./actions.js";
import { call, get, path } from "./api.js";
import { emptyState, loadingState } from "./parts.js";
import { poll } from "./poll.js";
import { userLink } from "./routes.js";

const PAGE_SIZE = 30;
const EVERY_MS = 2000;

/** @param {AbortSignal} signal @param {string} room */
export function historyCard(signal, room) {
  /** @type {string[]} The `before` of each page that led here. */
  const trail = [];
  let oldest = "";

  const list = el("ol", { class: "history" });
  const showRows = keyedList(list, messageRow, (message) => message.cursor);
  const problem = el("p", { class: "notice error", role: "alert" });
  const placeholder = el("div", {}, loadingState());
  const newer = el("button", { class: "small", click: () => turn(() => trail.pop()) }, "Newer");
  const older = el("button", { class: "small", click: () => oldest && turn(() => trail.push(oldest)) }, "Older");
  const pager = el("footer", { class: "pager", hidden: true }, newer, older);
  const showNewest = () => turn(() => trail.splice(0));

  const refresh = poll(signal, {
    everyMs: EVERY_MS,
    load: () => get(path`/rooms/${room}/messages`, { before: trail.at(-1), limit: PAGE_SIZE }),
    show,
    fail(error) {
      fill(placeholder);
      setText(problem, `Could not load the history. ${sentence(error.message)}`);
    },
  });

  /** @param {() => void} move */
  function turn(move) {
    move();
    oldest = "";
    refresh().then(() => list.getBoundingClientRect().top < 0 && list.scrollIntoView());
  }

  /** @param {HistoryPage} page */
  function show({ messages, more }) {
    if (!messages.length && trail.length) return showNewest();
    oldest = messages[0]?.cursor ?? "";
    showRows(messages.toReversed());
    setText(problem, "");
    fill(
      placeholder,
      !messages.length && emptyState("hash", "No stored messages", "The room is new, purged, or keeps no history."),
    );
    newer.disabled = !trail.length;
    older.disabled = !more;
    pager.hidden = newer.disabled && older.disabled;
  }

  const purgeButton = el("button", { class: "small", click: () => purge(room).then(showNewest) }, "Purge");
  return el(
    "section",
    { class: "card" },
    el("header", { class: "toolbar" }, el("h2", {}, "Messages"), purgeButton),
    publishForm(room, showNewest),
    el("div", { class: "list" }, problem, list, placeholder, pager),
  );
}

/** @param {Message} message */
function messageRow({ user, data, ts }) {
  const author = user ? userLink(user) : el("span", {}, "Server");
  return el(
    "li",
    {},
    avatar(user),
    el("div", {}, el("header", {}, author, el("time", { class: "muted" }, dateTime(ts))), payload(data)),
  );
}

/** @param {string} room @param {() => void} onPublished */
function publishForm(room, onPublished) {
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
    button.disabled = true;
    key ||= crypto.getRandomValues(new Uint32Array(3)).join("-");
    try {
      // JSON goes as it was typed, since parsing it would round large numbers.
      const data = format.value === "JSON" ? text.value : JSON.stringify({ text: text.value });
      JSON.parse(data);
      const { cursor } = await call("POST", path`/rooms/${room}/messages`, `{"key":"${key}","data":${data}}`);
      text.value = key = "";
      setText(problem, "");
      toast(cursor ? "Published" : "Published. This room does not store messages.");
      onPublished();
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      setText(problem, sentence(error instanceof SyntaxError ? `this is not JSON: ${message}` : message));
    }
    button.disabled = false;
  }

  return el("form", { class: "publish", submit }, text, problem, el("footer", {}, format, button));
}
