import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["dashboard/vendor/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: ["test/"], languageOptions: { globals: globals.browser } },
  { files: ["test/**"], languageOptions: { globals: globals.node } },
];
