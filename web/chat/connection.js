// Who the user is, and the state of their connection.

/** @import { Client } from "../client.js" */
import { avatar } from "../ui/avatar.js";
import { byId, el, fill } from "../ui/dom.js";
import { sentence } from "../ui/format.js";

const LABELS = { connecting: "Connecting", connected: "Connected", reconnecting: "Reconnecting", closed: "" };

/** @param {Client} client @param {boolean} away @param {string} [cause] Why it is reconnecting. */
export function drawConnection({ state, user, transport }, away, cause = "messages that you send will wait") {
  const isAway = away && state === "connected";
  const label = isAway ? "Away" : state === "connected" && transport === "sse" ? "Connected by HTTP" : LABELS[state];
  const status = el("span", { id: "status", class: isAway && "away", "data-state": state }, label);
  fill(byId("me"), user && avatar(user), el("div", {}, el("bdi", { class: "clip" }, user), status));
  byId("away").ariaPressed = String(away);
  const banner = [el("span", { class: "spinner" }), `Reconnecting… ${sentence(cause)}`];
  fill(byId("link-state"), ...(state === "reconnecting" ? banner : []));
}
