// The dashboard's entry: signs in, and shows the view that the address names.

import { byId, fill, setText } from "../ui/dom.js";
import { sentence } from "../ui/format.js";
import { drawIcons } from "../ui/icons.js";
import { recall, remember } from "../ui/tab-store.js";
import { get, useKey } from "./api.js";
import { bansView } from "./bans.js";
import { Cluster } from "./cluster.js";
import { connectionsView } from "./connections.js";
import { drawHealth } from "./health.js";
import { overview } from "./overview.js";
import { roomView } from "./room.js";
import { roomsView } from "./rooms.js";
import { currentRoute } from "./routes.js";

/** @type {Map<string, { tab: number, build: import("./routes.js").View }>} */
const VIEWS = new Map([
  ["/rooms", { tab: 1, build: roomsView }],
  ["/room", { tab: 1, build: roomView }],
  ["/connections", { tab: 2, build: connectionsView }],
  ["/bans", { tab: 3, build: bansView }],
]);

const keyField = byId("key", HTMLInputElement);
let session = new AbortController();
let visit = new AbortController();
/** @type {Cluster | undefined} */
let cluster;

/** @param {string} key */
function signIn(key) {
  session.abort();
  session = new AbortController();
  useKey(key, () => showGate("the gateway does not accept this key"));
  remember("key", key);
  keyField.value = "";
  byId("gate").hidden = true;
  byId("app").hidden = false;
  const followed = (cluster = new Cluster(session.signal));
  followed.addEventListener("change", () => drawHealth(followed));
  drawHealth(followed);
  showView();
}

function showGate(problem = "") {
  session.abort();
  visit.abort();
  cluster = undefined;
  useKey("");
  remember("key", undefined);
  fill(byId("view"));
  document.querySelector("dialog")?.close();
  setText(byId("sign-in-error"), problem && sentence(problem));
  byId("app").hidden = true;
  byId("gate").hidden = false;
  keyField.select();
  keyField.focus();
}

function showView() {
  if (!cluster) return;
  visit.abort();
  visit = new AbortController();
  document.querySelector("dialog")?.close();
  const { route, parameters } = currentRoute();
  const { tab, build } = VIEWS.get(route) ?? { tab: 0, build: overview };
  [...byId("tabs").children].forEach((link, i) => (link.ariaCurrent = i === tab ? "page" : null));
  fill(byId("view"), ...build({ parameters, cluster, signal: visit.signal }));
  const title = byId("view").querySelector("h1");
  document.title = `${title?.textContent} · Roomcast`;
  // What had the focus has just gone, unless it is in the bar.
  if (!byId("bar").contains(document.activeElement)) title?.focus();
  scrollTo(0, 0);
}

/** Takes the key of a #key=KEY link out of the address bar and the tab's history. */
function takeLinkedKey() {
  if (!location.hash.startsWith("#key=")) return undefined;
  // In a key, + is itself and not a space.
  const key = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key");
  history.replaceState(null, "", "#/");
  return key;
}

drawIcons();
byId("sign-out").addEventListener("click", () => showGate());
byId("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [key, button] = [keyField.value.trim(), byId("sign-in-button", HTMLButtonElement)];
  button.disabled = true;
  useKey(key);
  // This route needs no store, and an outage is when the dashboard is wanted most.
  await get("/nodes", { limit: 1 }).then(
    () => signIn(key),
    (error) => showGate(error.message),
  );
  button.disabled = false;
});
addEventListener("hashchange", () => {
  const key = takeLinkedKey();
  if (key) signIn(key);
  else showView();
});

const known = takeLinkedKey() || recall("key");
if (known) signIn(known);
else showGate();
