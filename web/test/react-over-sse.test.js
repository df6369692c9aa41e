// Runs the tests of the hooks again, over the fallback. They need a process of their own: React reads the global
// document while it loads, and other tests replace that.

import { describe } from "node:test";
import { settings } from "./rig.js";

settings.transport = "sse";
describe("react, over sse", () => import("./react.test.js"));
