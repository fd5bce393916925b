// The part of ClickHouse's HTTP interface that Penstock and its tests use, over chdb. The engine
// itself decompresses and parses what is inserted. Prints its port.
const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");
const { Session } = require("chdb");

const folder = process.argv[2];
const login = `Basic ${Buffer.from(process.env.LOGIN).toString("base64")}`;
const session = new Session(path.join(folder, "data"));

const NOT_SETTINGS = ["query", "query_id", "database", "default_format", "wait_end_of_query"];
const STATUS_OF_CODE = { 27: 400, 53: 400, 60: 404, 62: 400, 81: 404, 115: 404, 117: 400, 516: 403 };

const quoted = (text) => `'${text.replace(/[\\']/g, "\\$&")}'`;

function withData(query, request, body) {
  const insert = /^(INSERT\s.*)\s(FORMAT\s+\w+)\s*$/is.exec(query);
  if (!insert) return `${query}\n${body}`;
  const file = path.join(folder, "body");
  fs.writeFileSync(file, body);
  const encoding = request.headers["content-encoding"] ?? "none";
  return `${insert[1]} FROM INFILE ${quoted(file)} COMPRESSION ${quoted(encoding)} ${insert[2]}`;
}

function answer(request, body) {
  if (request.headers.authorization !== login) {
    throw new Error("Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)");
  }
  const parameters = new URL(request.url, "http://localhost").searchParams;
  const settings = [...parameters].filter(([name]) => !NOT_SETTINGS.includes(name));
  session.query(`USE \`${(parameters.get("database") ?? "default").replace(/[\\`]/g, "\\$&")}\``);
  try {
    for (const [name, value] of settings) session.query(`SET ${name} = ${quoted(value)}`);
    const query = withData(parameters.get("query") ?? "", request, body);
    return session.query(query, parameters.get("default_format") ?? "TabSeparated");
  } finally {
    for (const [name] of settings) session.query(`SET ${name} = DEFAULT`);
  }
}

const server = http.createServer({ maxHeaderSize: 1 << 20 }, (request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    try {
      response.end(answer(request, Buffer.concat(chunks)));
    } catch (error) {
      const code = /Code: (\d+)/.exec(error.message)?.[1] ?? "1002";
      response.writeHead(STATUS_OF_CODE[code] ?? 500, { "X-ClickHouse-Exception-Code": code });
      response.end(`${error.message}\n`);
    }
  });
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
