// The signed-in screen: which rooms are open, which one shows, and when to draw.

/** @import { Client, Message } from "../client.js" */
import { avatar } from "../ui/avatar.js";
import { byId, el, fill, perFrame, setText } from "../ui/dom.js";
import { sentence } from "../ui/format.js";
import { textOf } from "../ui/payload.js";
import { recall, remember } from "../ui/tab-store.js";
import { toast } from "../ui/toast.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { drawPeople, drawTyping } from "./people.js";
import { linkedRoom, roomLink, roomList } from "./room-list.js";
import { Timeline } from "./timeline.js";

const FIRST_ROOM = "lobby";
const STATE_LABELS = { connecting: "Connecting", connected: "Connected", reconnecting: "Reconnecting", closed: "" };

export class App {
  /** @type {Client | undefined} */ #client;
  /** @type {Map<string, Conversation>} */ #conversations = new Map();
  /** @type {Conversation | undefined} */ #current;
  /** @type {Message | undefined} */ #unannounced;
  #shownProblem = "";
  #redraw = perFrame(() => this.#draw());
  #timeline = new Timeline(this.#redraw);
  #composer = new Composer(() => this.#timeline.showNewest());
  #drawRooms = roomList((conversation) => this.#close(conversation));

  constructor() {
    addEventListener("hashchange", () => this.#showLinkedRoom());
    addEventListener("visibilitychange", this.#redraw);
    addEventListener("pagehide", () => this.#save());
    addEventListener("beforeunload", (event) => this.unconfirmed && event.preventDefault());
    byId("copy-link").addEventListener("click", copyLink);
    byId("rooms").addEventListener("click", closeDrawer);
    byId("join").addEventListener("submit", (event) => {
      event.preventDefault();
      const field = byId("join-name", HTMLInputElement);
      if (field.value.trim()) location.hash = roomLink(field.value.trim());
      field.value = "";
      closeDrawer();
    });
  }

  /** @param {Client} client */
  start(client) {
    this.#client = client;
    client.on("state", () => drawLink(client));
    client.on("error", (error) => client.state === "reconnecting" && drawLink(client, error.message));
    client.on("joined", ({ room }) => this.#open(room));
    client.on("direct", ({ data }) => toast((textOf(data) ?? JSON.stringify(data)).slice(0, 300)));
    for (const [name, readUpTo] of recall("rooms") ?? []) this.#open(name, readUpTo);
    byId("app").hidden = false;
    this.#showLinkedRoom();
  }

  /** How many of the user's messages the gateway has not confirmed. */
  get unconfirmed() {
    const outgoing = [...this.#conversations.values()].flatMap((conversation) => conversation.outgoing);
    return outgoing.filter((message) => message.status !== "sent").length;
  }

  stop() {
    this.#client?.close();
    this.#client = this.#current = undefined;
    this.#conversations.clear();
    closeDrawer();
    byId("app").hidden = true;
    document.title = "Roomcast";
  }

  /** @param {string} name */
  #open(name, readUpTo = 0) {
    if (this.#client && !this.#conversations.has(name)) {
      this.#conversations.set(name, new Conversation(this.#client, name, readUpTo, this.#changed));
      this.#save();
      this.#redraw();
    }
    return this.#conversations.get(name);
  }

  /** @param {Conversation} conversation */
  #close(conversation) {
    conversation.leave();
    this.#conversations.delete(conversation.name);
    this.#save();
    if (conversation === this.#current) {
      history.replaceState(null, "", "#");
      this.#showLinkedRoom();
    }
    this.#redraw();
  }

  #save() {
    if (!this.#client) return;
    remember(
      "rooms",
      [...this.#conversations.values()].map(({ name, readUpTo }) => [name, readUpTo]),
    );
  }

  #showLinkedRoom() {
    const [first = FIRST_ROOM] = this.#conversations.keys();
    const conversation = this.#open(linkedRoom() || first);
    if (!conversation) return;
    history.replaceState(null, "", roomLink(conversation.name));
    this.#current = conversation;
    this.#timeline.show(conversation);
    this.#composer.show(conversation);
    this.#redraw();
  }

  /** @type {(conversation: Conversation, arrived?: Message) => void} */
  #changed = (conversation, arrived) => {
    if (arrived && conversation === this.#current && conversation.unread) this.#unannounced = arrived;
    if (document.hidden) this.#drawTitle(); // a hidden tab gets no frames
    this.#redraw();
  };

  #draw() {
    const current = this.#current;
    if (!current) return;
    setText(byId("room-name"), current.name);
    this.#drawProblem(current);
    drawTyping(current);
    drawPeople(current, this.#client?.user);
    this.#timeline.draw();
    if (!current.readingBack && !document.hidden) current.markRead();
    this.#drawRooms([...this.#conversations.values()], current);
    this.#drawTitle();
    this.#announce(current);
  }

  #drawTitle() {
    if (!this.#current) return;
    const unread = [...this.#conversations.values()].reduce((sum, conversation) => sum + conversation.unread, 0);
    const title = `${unread ? `(${unread > 99 ? "99+" : unread}) ` : ""}${this.#current.name} · Roomcast`;
    if (document.title !== title) document.title = title;
  }

  /** @param {Conversation} current */
  #drawProblem({ problem }) {
    byId("composer").hidden = Boolean(problem);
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

/** @param {Client} client @param {string} [cause] */
function drawLink({ state, user }, cause = "messages that you send will wait") {
  const status = el("span", { id: "status", "data-state": state }, STATE_LABELS[state]);
  fill(byId("me"), user && avatar(user), el("div", {}, el("bdi", { class: "clip" }, user), status));
  const banner = [el("span", { class: "spinner" }), `Reconnecting… ${sentence(cause)}`];
  fill(byId("link-state"), ...(state === "reconnecting" ? banner : []));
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
