// One entry of the timeline.

/** @import { Conversation } from "./conversation.js" */
/** @import { Pending } from "./outgoing.js" */
/** @import { Entry } from "./transcript.js" */
import { avatar } from "../ui/avatar.js";
import { el, fill, setText } from "../ui/dom.js";
import { clockTime, count, dateTime, day, sameDay, sentence } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { payload } from "../ui/payload.js";
import { toast } from "../ui/toast.js";
import { ask } from "./ask.js";

const RUN_MS = 5 * 60_000;
const FOLDED_FROM_CHARACTERS = 1500;
const FOLDED_FROM_LINES = 20;
const MAX_READERS_SHOWN = 5;
const names = new Intl.ListFormat("en");

export class MessageRow {
  #bubble = el("div", { class: "bubble" });
  #actions = el("div", { class: "actions" });
  #author = el("div", { class: "author" });
  #delivery = el("div", { class: "delivery" });
  #readers = el("div", { class: "readers" });
  /** @type {Map<Element, unknown>} What each part was last drawn from. */ #drawn = new Map();
  #name = "";
  #conversation;
  #entry;
  #own;
  #onEdit;

  /** @param {Conversation} conversation @param {Entry | Pending} entry @param {(entry: Entry) => void} onEdit */
  constructor(conversation, entry, onEdit) {
    this.#conversation = conversation;
    this.#entry = entry;
    this.#onEdit = onEdit;
    this.#own = entry.user === conversation.me;
    // On a touch screen, a tap gives an own message the focus, and that shows its buttons.
    this.element = entry.note
      ? el("li", { class: "note" }, entry.note)
      : el(
          "li",
          { class: this.#own ? "message own" : "message" },
          el("div", { class: "day" }, day(entry.ts)),
          this.#author,
          el("div", { class: "body", tabindex: this.#own && "-1" }, this.#bubble, this.#own && this.#actions),
          this.#own && this.#delivery,
          this.#readers,
        );
  }

  /** @param {Entry | undefined} previous @param {string[]} readers Those who have read up to here. */
  update(previous, readers = []) {
    const conversation = this.#conversation;
    const entry = this.#entry;
    if (entry.note) return;
    const newDay = !previous || !sameDay(previous.ts, entry.ts);
    const continues = !newDay && !previous.note && previous.user === entry.user && entry.ts - previous.ts < RUN_MS;
    this.element.classList.toggle("new-day", newDay);
    this.element.classList.toggle("continues", continues);

    // A name is known only while its owner is online, and presence may load after the messages.
    if (!this.#name || conversation.users.has(entry.user ?? "")) this.#name = conversation.nameOf(entry.user);
    this.#draw(this.#author, this.#name, () => byline(entry, this.#own ? undefined : this.#name));
    this.#draw(this.#bubble, entry.data, () => content(entry));
    this.#draw(this.#readers, readers.join("\n"), () => readBy(conversation, readers));
    if (!this.#own) return;

    this.element.classList.toggle("editing", entry.cursor !== undefined && entry.cursor === conversation.edit?.target);
    const status = "status" in entry ? entry.status : "sent";
    if (this.element.dataset.status !== status) this.element.dataset.status = status;
    this.#draw(this.#delivery, "status" in entry && status + entry.problem, () => delivery(conversation, entry));
    this.#draw(this.#actions, conversation.canDelete(entry), () => this.#buttons());
  }

  /** Leaves a part alone while its source is the same, so that it keeps focus and selection.
   * @param {Element} part @param {unknown} source @param {() => import("../ui/dom.js").Child[]} build */
  #draw(part, source, build) {
    if (this.#drawn.has(part) && this.#drawn.get(part) === source) return;
    this.#drawn.set(part, source);
    fill(part, ...build());
  }

  #buttons() {
    const conversation = this.#conversation;
    const entry = this.#entry;
    /** @param {string} label @param {"pencil" | "trash"} picture @param {() => void} click */
    const button = (label, picture, click) =>
      el("button", { class: "quiet", title: label, "aria-label": label, click }, icon(picture));
    return [
      conversation.canEdit(entry) && button("Edit", "pencil", () => this.#onEdit(entry)),
      conversation.canDelete(entry) && button("Delete", "trash", () => this.#delete()),
    ];
  }

  async #delete() {
    if (!(await ask("Delete this message?", "It is removed for everybody. This cannot be undone.", "Delete"))) return;
    this.element.classList.add("deleting");
    await this.#conversation.delete(this.#entry).catch(({ code, message }) => {
      this.element.classList.remove("deleting");
      toast(`${code === "unavailable" ? "May not have been deleted" : "Not deleted"}. ${sentence(message)}`);
    });
  }
}

/** @param {Entry} entry @param {string} [name] Absent for the user's own. */
function byline({ user, ts }, name) {
  const who = el("bdi", { class: name ? "clip" : "unseen", title: user }, name ?? "You");
  const when = el("time", { title: dateTime(ts) }, clockTime(ts));
  return [name && avatar(user, name), el("div", { class: "byline" }, who, when)];
}

/** @param {Entry} entry */
function content({ data, edited }) {
  const body = payload(data);
  const text = body.textContent ?? "";
  const long = text.length >= FOLDED_FROM_CHARACTERS || text.split("\n").length >= FOLDED_FROM_LINES;
  return [
    body,
    long && fold(body),
    edited !== undefined && el("span", { class: "edited", title: `Edited ${dateTime(edited)}` }, "edited"),
  ];
}

/** Folds a long message, and returns the button that unfolds it. @param {Element} body */
function fold(body) {
  const button = el("button", { class: "unfold", click: toggle });
  function toggle() {
    const folded = body.classList.toggle("folded");
    button.ariaExpanded = String(!folded);
    setText(button, folded ? "Show all" : "Show less");
  }
  toggle();
  return button;
}

/** @param {Conversation} conversation @param {string[]} readers */
function readBy(conversation, readers) {
  if (!readers.length) return [];
  const shown = readers.slice(0, MAX_READERS_SHOWN);
  const rest = readers.length - shown.length;
  const listed = [...shown.map((user) => conversation.nameOf(user)), ...(rest ? [`${count(rest)} more`] : [])];
  const label = `Read by ${names.format(listed)}`;
  const pictures = shown.map((user) => avatar(user, conversation.nameOf(user)));
  return [el("span", { role: "img", title: label, "aria-label": label }, ...pictures, rest > 0 && `+${count(rest)}`)];
}

/** @param {Conversation} conversation @param {Entry | Pending} entry */
function delivery({ outgoing }, entry) {
  if (!("status" in entry) || entry.status === "sent") return [icon("check"), el("span", { class: "unseen" }, "Sent")];
  if (entry.status === "sending") return ["Sending…"];
  if (entry.status === "checking") return ["Checking whether this was sent…"];
  return [
    el("span", { role: "alert" }, entry.problem),
    el("button", { class: "retry", click: () => outgoing.retry(entry) }, "Retry"),
    el("button", { click: () => outgoing.discard(entry) }, "Discard"),
  ];
}
