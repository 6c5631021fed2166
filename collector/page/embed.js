// Usage: node embed.js NODE_MODULES
// Prints the C file that holds the page: src/ as it is, and the libraries as npm gave them. An import map lets the
// browser find those by name, so there is no bundler.
import { createHash } from "node:crypto";
import { readFileSync, readdirSync } from "node:fs";
import { extname, join } from "node:path";
import { fileURLToPath } from "node:url";

/** @type {Record<string, string>} */
const TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    ".txt": "text/plain; charset=utf-8",
};

/** Each package's ES module, where it is not dist/NAME.min.mjs. @type {Record<string, string>} */
const ENTRIES = {
    "d3-flame-graph": "dist/d3-flamegraph.es.min.js",
    internmap: "src/index.js",
    uplot: "dist/uPlot.esm.js",
};

const here = fileURLToPath(new URL(".", import.meta.url));
const packages = process.argv[2];
const read = (/** @type {string[]} */ ...path) => readFileSync(join(...path), "utf8");

/** @type {Map<string, string>} */
const files = new Map();
for (const folder of ["", "views/"]) {
    for (const name of readdirSync(join(here, "src", folder)).sort()) {
        if (extname(name) in TYPES) files.set(`/page/${folder}${name}`, read(here, "src", folder, name));
    }
}

// d3-flame-graph imports its style sheet, as only a bundler can. style.css has rules of its own for the graph.
/** @type {Record<string, string>} */
const imports = { "./page/lib/d3-flamegraph.css": "./page/lib/nothing.js" };
files.set("/page/lib/nothing.js", "export {};\n");
files.set("/page/lib/uplot.css", read(packages, "uplot/dist/uPlot.min.css"));

let licences = "";
for (const [path, entry] of Object.entries(JSON.parse(read(here, "package-lock.json")).packages)) {
    if (!path || entry.dev) continue;
    const name = path.replace("node_modules/", "");
    imports[name] = `./page/lib/${name}.js`;
    files.set(`/page/lib/${name}.js`, read(packages, name, ENTRIES[name] ?? `dist/${name}.min.mjs`));
    licences += `===== ${name} ${entry.version} =====\n\n${read(packages, name, "LICENSE")}\n`;
}
files.set("/page/licences.txt", licences);

const importMap = JSON.stringify({ imports });
files.set("/", read(here, "src/index.html").replace("IMPORT_MAP", importMap));
files.delete("/page/index.html");

/** @param {string} text */
function literal(text) {
    const escaped = Buffer.from(text)
        .toString("latin1")
        .replace(/[^ -~]|["\\?]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`);
    return `"${escaped}"`;
}

console.log('#include "collector/web/page_files.h"\n\nconst struct page_file page_files[] = {');
for (const [path, text] of files) console.log(`{"${path}", "${TYPES[extname(path) || ".html"]}", ${literal(text)}},`);
console.log("{0}};");
console.log(`const char page_import_map_hash[] = "sha256-${createHash("sha256").update(importMap).digest("base64")}";`);
