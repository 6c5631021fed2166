import js from "@eslint/js";
import globals from "globals";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "html"];

export default [
    js.configs.recommended,
    {
        rules: {
            eqeqeq: "error",
            "no-shadow": "error",
            "no-var": "error",
            "prefer-const": "error",
            "max-len": ["error", 120],
            "no-restricted-properties": [
                "error",
                ...MARKUP.map((property) => ({ property, message: "Text from a box must stay text: use el()." })),
            ],
        },
    },
    { files: ["src/**"], languageOptions: { globals: globals.browser } },
    { files: ["*.js"], languageOptions: { globals: globals.node } },
    { files: ["tests/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
