import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: ["page.js"], languageOptions: { globals: globals.node } },
  { files: ["page.js"], languageOptions: { globals: globals.browser } },
];
