// The chat app's entry: signs in, and shows the app for as long as the client lives.

import { connect } from "../client.js";
import { byId, setText } from "../ui/dom.js";
import { sentence } from "../ui/format.js";
import { drawIcons } from "../ui/icons.js";
import { recall, remember } from "../ui/tab-store.js";
import { App } from "./app.js";
import { ask } from "./ask.js";

const BANNED = 4403;
const KICKED = 4410;

const byName = document.documentElement.dataset.signIn === "name";
const field = byId("credential", HTMLInputElement);
const app = new App();

/** @param {string} credential */
function signIn(credential) {
  const client = connect(new URL("ws", document.baseURI), byName ? { user: credential } : { token: credential });
  remember("credential", credential);
  client.on("error", ({ message, closeCode = 0 }) => {
    if (client.state !== "closed") return;
    const { unsent } = app;
    showGate(explain(message, closeCode) + (unsent && ` ${unsent} Sign in again in this tab to get your text back.`));
  });
  if (!byName) field.value = ""; // the next person at this tab must not find the token
  byId("gate").hidden = true;
  app.start(client);
}

/** @param {string} message @param {number} closeCode */
function explain(message, closeCode) {
  if (closeCode === KICKED) return "An administrator has disconnected you.";
  return sentence(closeCode === BANNED ? `you are ${message}` : message);
}

function showGate(problem = "") {
  app.stop();
  remember("credential", undefined);
  setText(byId("sign-in-error"), problem);
  byId("gate").hidden = false;
  field.select();
  field.focus();
}

drawIcons();
if (!byName) field.type = "password";
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  if (field.value.trim()) signIn(field.value.trim());
});
byId("sign-out").addEventListener("click", async () => {
  const { unsent } = app;
  if (unsent && !(await ask("Sign out?", `${unsent} Signing out discards this text.`, "Sign out"))) return;
  field.value = "";
  app.stop({ forget: true });
  showGate();
});

const remembered = recall("credential");
if (remembered) signIn(remembered);
else showGate();
