// Runs the tests of the client's behaviour again, over the fallback.

import { describe } from "node:test";
import { settings } from "./rig.js";

settings.transport = "sse";
for (const name of ["connection", "publish", "rooms", "features"]) {
  describe(`${name}, over sse`, () => import(`./${name}.test.js`));
}
