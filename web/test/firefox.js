// Drives Firefox for the Go tests in firefox_test.go. It reads one command from each line of its
// input, writes one line of JSON in answer, and closes the browser when the input ends.

import { createInterface } from "node:readline";
import puppeteer from "puppeteer-core";

const [executablePath, userDataDir, patience] = process.argv.slice(2);
const browser = await puppeteer.launch({
  browser: "firefox",
  executablePath,
  userDataDir,
  timeout: 2 * Number(patience),
  protocolTimeout: Number(patience),
  extraPrefsFirefox: {
    "network.proxy.type": 0,
    "dom.ipc.processPrelaunch.enabled": false,
    "ui.primaryPointerCapabilities": 6, // a mouse, which a machine without a screen lacks
  },
});
const tabs = [];

const commands = {
  async open() {
    // Of the tabs in one window, only one is visible and gets frames.
    const page = await browser.newPage({ type: "window" });
    const complaints = [];
    page.on("pageerror", (error) => complaints.push(String(error)));
    page.on("console", (message) => ["error", "warn"].includes(message.type()) && complaints.push(message.text()));
    return tabs.push({ page, complaints }) - 1;
  },
  close: ({ page, complaints }) => page.close().then(() => complaints),
  navigate: ({ page }, url) => page.goto(url).then(() => null),
  reload: ({ page }) => page.reload().then(() => null),
  resize: ({ page }, width, height) => page.setViewport({ width, height }),
  evaluate: ({ page }, expression) => page.evaluate(expression),
  click: ({ page }, x, y) => page.mouse.click(x, y),
  type: ({ page }, text) => page.keyboard.type(text),
  async press({ page }, key, shift) {
    const { keyboard } = page;
    await page.bringToFront(); // a key presses a button only in the active window
    if (shift) await keyboard.down("Shift");
    await keyboard.press(key);
    if (shift) await keyboard.up("Shift");
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { command, tab, args } = JSON.parse(line);
  try {
    console.log(JSON.stringify({ result: (await commands[command](tabs[tab], ...(args ?? []))) ?? null }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
await browser.close();
