// Usage: node chdb_server.js PACKAGES FOLDER PORT
// chdb is a current ClickHouse as a library. This gives it as much of the HTTP interface as the collector uses.
const fs = require("node:fs");
const http = require("node:http");

const [packages, folder, port] = process.argv.slice(2);
const { Session } = require(`${packages}/node_modules/chdb`);
const session = new Session(`${folder}/data`);
let previous = Promise.resolve();

async function execute(parameters, body) {
    let sql = body.toString();
    if (parameters.has("query")) {
        fs.writeFileSync(`${folder}/rows`, body);
        sql = parameters.get("query").replace(" FORMAT ", ` FROM INFILE '${folder}/rows' FORMAT `);
    }
    const result = await session.queryAsync(sql, { format: parameters.get("default_format") ?? "TabSeparated" });
    return Buffer.from(result.bytes());
}

http.createServer(async (request, response) => {
    const pieces = [];
    for await (const piece of request) pieces.push(piece);
    previous = previous
        .then(() => execute(new URL(request.url, "http://127.0.0.1").searchParams, Buffer.concat(pieces)))
        .then((rows) => response.end(rows), (error) => response.writeHead(500).end(error.message));
}).listen(Number(port), "127.0.0.1");
