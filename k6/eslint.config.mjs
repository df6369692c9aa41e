import js from "@eslint/js";

const k6Globals = ["__ENV", "console", "setTimeout", "clearTimeout", "setInterval", "clearInterval"];

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: Object.fromEntries(k6Globals.map((name) => [name, "readonly"])) },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
];
