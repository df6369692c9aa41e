// The signed-in screen: which rooms are open, which one shows, and when to draw.

/** @import { Client, Message } from "../client.js" */
/** @import { SavedRoom } from "./conversation.js" */
import { byId, el, fill, setText } from "../ui/dom.js";
import { counted, sentence } from "../ui/format.js";
import { textOf } from "../ui/payload.js";
import { recall, remember } from "../ui/tab-store.js";
import { toast } from "../ui/toast.js";
import { clearAddress, linkedRoom, roomLink, showInAddress, typedRoom } from "./address.js";
import { ask } from "./ask.js";
import { Away } from "./away.js";
import { Composer } from "./composer.js";
import { drawConnection } from "./connection.js";
import { Conversation } from "./conversation.js";
import { Frames } from "./frames.js";
import { drawPeople, drawTyping } from "./people.js";
import { roomList } from "./room-list.js";
import { Timeline } from "./timeline.js";

const FIRST_ROOM = "lobby";

export class App {
  /** @type {Client | undefined} */ #client;
  /** @type {string | undefined} Known once the client has connected. No room opens before that. */ #user;
  /** @type {Map<string, Conversation>} */ #conversations = new Map();
  /** @type {Conversation | undefined} */ #current;
  /** @type {Message | undefined} */ #unannounced;
  #shownProblem = "";
  #frames = new Frames(() => this.#draw());
  #redraw = this.#frames.next;
  /** @type {Timeline} */ #timeline = new Timeline(this.#redraw, (entry) => this.#composer.startEdit(entry));
  #composer = new Composer(this.#redraw, () => this.#timeline.showNewest());
  #away = new Away(() => this.#drawConnection());
  #drawRooms = roomList((conversation) => this.#leave(conversation));

  constructor() {
    addEventListener("hashchange", () => this.#showLinkedRoom());
    // A phone may discard a hidden tab with no further event.
    addEventListener("visibilitychange", () => (document.hidden ? this.#save() : this.#redraw()));
    addEventListener("pagehide", () => this.#save());
    addEventListener("beforeunload", (event) => unconfirmed(this.#all) && event.preventDefault());
    byId("copy-link").addEventListener("click", copyLink);
    byId("rooms").addEventListener("click", closeDrawer);
    byId("join").addEventListener("submit", (event) => {
      event.preventDefault();
      const field = byId("join-name", HTMLInputElement);
      const name = typedRoom(field.value);
      if (!name) return;
      field.value = "";
      closeDrawer();
      location.hash = roomLink(name);
    });
  }

  /** @param {Client} client */
  start(client) {
    this.#client = client;
    client.on("state", () => {
      if (client.user !== undefined && this.#user === undefined && client === this.#client)
        this.#restore(client, client.user);
      this.#drawConnection();
    });
    client.on("error", (error) => client.state === "reconnecting" && this.#drawConnection(error.message));
    client.on("joined", ({ room }) => {
      const conversation = this.#open({ name: room });
      if (conversation?.problem) conversation.rejoin();
    });
    client.on("direct", ({ data }) => toast((textOf(data) ?? JSON.stringify(data)).slice(0, 300)));
    byId("app").hidden = false;
  }

  /** Says what text of the user's the gateway does not have, if there is any. */
  get unsent() {
    return describeUnsent(this.#all);
  }

  /** Ends the session. Unless told to forget them, the tab keeps its rooms and text for the same user. */
  stop({ forget = false } = {}) {
    this.#save();
    if (this.#user !== undefined) {
      if (forget) remember(savedAs(this.#user), undefined);
      clearAddress();
    }
    const client = this.#client;
    this.#client = this.#user = undefined;
    client?.close();
    this.#conversations.clear();
    this.#show(undefined);
    this.#draw();
    closeDrawer();
    document.querySelector("dialog")?.close();
    for (const id of ["announcer", "toasts"]) fill(byId(id));
    byId("app").hidden = true;
  }

  get #all() {
    return [...this.#conversations.values()];
  }

  /** @param {Client} client @param {string} user */
  #restore(client, user) {
    const { rooms = [], current, away = false } = recall(savedAs(user)) ?? {};
    this.#user = user;
    this.#away.start(client, away);
    for (const saved of rooms) this.#open(saved);
    this.#current = this.#conversations.get(current);
    this.#showLinkedRoom();
  }

  #save() {
    if (this.#user === undefined) return;
    const rooms = this.#all.map((conversation) => conversation.saved);
    remember(savedAs(this.#user), { rooms, current: this.#current?.name, away: this.#away.chosen });
  }

  /** @param {SavedRoom} saved */
  #open(saved) {
    if (this.#client && !this.#conversations.has(saved.name)) {
      this.#conversations.set(saved.name, new Conversation(this.#client, saved, this.#changed));
      this.#redraw();
    }
    return this.#conversations.get(saved.name);
  }

  /** @param {Conversation} conversation */
  async #leave(conversation) {
    const unsent = describeUnsent([conversation]);
    const detail = `${unsent} If you leave, this tab forgets that text.`;
    if (unsent && !(await ask(`Leave ${conversation.name}?`, detail, "Leave"))) return;
    conversation.leave();
    this.#conversations.delete(conversation.name);
    if (conversation === this.#current) {
      this.#current = undefined;
      this.#showLinkedRoom();
    }
    this.#focusRoom();
    this.#redraw();
  }

  #showLinkedRoom() {
    if (this.#user === undefined) return;
    const linked = linkedRoom(this.#user, (room) => this.#conversations.has(room));
    const name = linked ?? (this.#current ?? this.#all[0])?.name ?? FIRST_ROOM;
    showInAddress(this.#user, name);
    this.#show(this.#open({ name }));
    this.#focusRoom();
    this.#save();
  }

  /** @param {Conversation | undefined} conversation */
  #show(conversation) {
    this.#current = conversation;
    this.#timeline.show(conversation);
    this.#composer.show(conversation);
  }

  #focusRoom() {
    if (this.#current?.transcript.readingBack || !this.#composer.focus()) this.#timeline.focus();
  }

  /** @type {(conversation: Conversation, arrived?: Message) => void} */
  #changed = (conversation, arrived) => {
    if (arrived && conversation === this.#current && arrived.user !== this.#user) this.#unannounced = arrived;
    if (document.hidden) this.#drawTitle(); // a hidden tab gets no frames
    this.#frames.afterPause();
  };

  #draw() {
    const current = this.#current;
    const focused = document.activeElement;
    setText(byId("room-name"), current?.name ?? "");
    this.#drawProblem(current?.problem ?? "");
    this.#composer.draw();
    drawTyping(current);
    drawPeople(current, this.#away.chosen);
    this.#timeline.draw();
    if (current && !current.transcript.readingBack && !document.hidden) current.markRead();
    this.#drawRooms(this.#all, current);
    this.#drawTitle();
    if (!current) return;
    this.#announce(current);
    this.#away.correct(current.statusOf(current.me));
    // A button that has gone would leave the keyboard's user at the top of the page.
    if (focused && !focused.checkVisibility()) this.#focusRoom();
  }

  /** @param {string} [cause] */
  #drawConnection(cause) {
    if (this.#client) drawConnection(this.#client, this.#away.chosen, cause);
    this.#redraw();
  }

  #drawTitle() {
    const unread = this.#all.reduce((sum, conversation) => sum + conversation.unread.count, 0);
    const badge = unread ? `(${unread > 99 ? "99+" : unread}) ` : "";
    const title = this.#current ? `${badge}${this.#current.name} · Roomcast` : "Roomcast";
    if (document.title !== title) document.title = title;
  }

  /** @param {string} problem */
  #drawProblem(problem) {
    if (problem === this.#shownProblem) return;
    this.#shownProblem = problem;
    const retry = el("button", { click: () => this.#current?.rejoin() }, "Try again");
    fill(byId("room-error"), ...(problem ? [el("span", {}, sentence(problem)), retry] : []));
  }

  /** The list itself is no live region, or a screen reader would read out each page of history. @param {Conversation} current */
  #announce(current) {
    if (!this.#unannounced) return;
    const { user, data } = this.#unannounced;
    this.#unannounced = undefined;
    setText(byId("announcer"), `${current.nameOf(user)}: ${textOf(data) ?? "data"}`);
  }
}

/** @param {string} user */
const savedAs = (user) => `chat.${user}`;

/** @param {Conversation[]} conversations */
const unconfirmed = (conversations) => conversations.flatMap(({ outgoing }) => outgoing.unconfirmed).length;

/** @param {Conversation[]} conversations */
function describeUnsent(conversations) {
  const messages = unconfirmed(conversations);
  const drafts = conversations.filter((conversation) => conversation.hasDraft).length;
  return [
    messages && `${counted(messages, "message")} of yours may not have been sent.`,
    drafts && `You have ${counted(drafts, "draft")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function closeDrawer() {
  byId("sidebar").togglePopover(false);
}

async function copyLink() {
  try {
    await navigator.clipboard.writeText(location.href);
    toast("Link copied");
  } catch {
    toast("Copy this room’s link from the address bar"); // the clipboard needs HTTPS or localhost
  }
}
