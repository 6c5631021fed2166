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
files.delete("/page/picture.html");

/** @param {string} text */
const hashOf = (text) => `sha256-${createHash("sha256").update(text).digest("base64")}`;

/**
 * Adds a module and all that it imports as data URLs. Those have no folder, so each import becomes a bare name.
 * @param {Record<string, string>} modules
 * @param {string} name
 */
function inline(modules, name) {
    if (name in modules) return modules;
    modules[name] = "";
    const text = files.get(name in imports ? imports[name].slice(1) : `/${name}`) ?? "export {};";
    const pattern = /\b(from|import) ?["'](\.\/)?([\w.-]+)["']/g;
    const bare = text.replace(pattern, (whole, word, relative, target) => {
        if (!relative && !(target in imports)) return whole;
        inline(modules, relative ? `page/${target}` : target);
        return `${word} "${relative ? "page/" : ""}${target}"`;
    });
    modules[name] = `data:text/javascript;base64,${Buffer.from(bare).toString("base64")}`;
    return modules;
}

const pictureMap = JSON.stringify({ imports: inline({}, "page/picture.js") });
/** @type {Record<string, string>} */
const parts = { IMPORT_MAP_HASH: hashOf(pictureMap), IMPORT_MAP: pictureMap, STYLE: read(here, "src/style.css"),
    LICENCES: licences.replaceAll("&", "&amp;").replaceAll("<", "&lt;") };
const picture = read(here, "src/picture.html").split("DATA")
    .map((half) => half.replace(/IMPORT_MAP_HASH|IMPORT_MAP|STYLE|LICENCES/g, (word) => parts[word]));

/** @param {string} text */
function literal(text) {
    const escaped = Buffer.from(text)
        .toString("latin1")
        .replace(/[^ -~]|["\\?]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`);
    return `"${escaped}"`;
}

console.log('#include "collector/export/page_files.h"\n\nconst struct page_file page_files[] = {');
for (const [path, text] of files) console.log(`{"${path}", "${TYPES[extname(path) || ".html"]}", ${literal(text)}},`);
console.log("{0}};");
console.log(`const char page_import_map_hash[] = "${hashOf(importMap)}";`);
console.log(`const char *const page_picture[2] = {${picture.map(literal)}};`);
